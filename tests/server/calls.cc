#include "tests/server/calls.h"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tunerd {
namespace {

template <typename Request>
Request RequestOn(const std::vector<int>& batches, const std::string& rest) {
  auto request = Parse<Request>(rest);
  for (const int batch : batches)
    *request.add_problems() = SampleProblem(batch);
  return request;
}

}  // namespace

v1::DecideRequest DecideOn(const std::vector<int>& batches,
                           const std::string& rest) {
  return RequestOn<v1::DecideRequest>(batches, rest);
}

v1::TuneRequest TuneOn(const std::vector<int>& batches,
                       const std::string& rest) {
  return RequestOn<v1::TuneRequest>(batches, rest);
}

v1::Decision Ask(const DaemonProcess& daemon, int batch,
                 const std::string& rest) {
  const auto response =
      daemon.connection().Decide(DecideOn({batch}, rest), kPatience);
  EXPECT_OK(response) << daemon.log();
  return response.ok() ? response->decisions(0) : v1::Decision();
}

std::future<v1::Decision> AskLater(const DaemonProcess& daemon, int batch,
                                   const std::string& rest) {
  return std::async(std::launch::async, Ask, std::cref(daemon), batch, rest);
}

v1::Decision TuneOne(const DaemonProcess& daemon, int batch,
                     const std::string& rest) {
  v1::Decision decision;
  EXPECT_OK(daemon.connection().Tune(
      TuneOn({batch}, rest), kPatience,
      [&](const v1::TuneResponse& step) { decision = step.decision(); }));
  return decision;
}

v1::Entry StoredEntry(const DaemonProcess& daemon, int batch) {
  v1::ListEntriesRequest request;
  *request.mutable_filter()->mutable_problem() = SampleProblem(batch);
  const auto page = daemon.connection().ListEntries(request, kPatience);
  EXPECT_OK(page);
  return page.ok() && !page->entries().empty() ? page->entries(0) : v1::Entry();
}

void DenyEngine(const DaemonProcess& daemon, int engine, bool lift) {
  auto request = Parse<v1::SetDenialRequest>(
      "denial {api: API_GRAPH reason: 'it smokes'}");
  request.mutable_denial()->set_pass(SampleProblem().pass());
  request.mutable_denial()->set_kernel(engine);
  request.set_remove(lift);
  EXPECT_OK(daemon.connection().SetDenial(request, kPatience));
}

bool AwaitQueueDepth(const DaemonProcess& daemon, int depth) {
  return BecomesTrue([&] { return daemon.status().queue_depth() == depth; });
}

std::unique_ptr<Connection> ConnectAsAnotherUser(const DaemonProcess& daemon) {
  constexpr uid_t kNobody = 65534;
  chmod(daemon.path().c_str(), 0755);
  // Unlike seteuid, the system call changes this thread alone.
  if (geteuid() != 0 || syscall(SYS_setresuid, -1, kNobody, -1) != 0) {
    return nullptr;
  }
  auto connection = std::make_unique<Connection>(daemon.socket());
  EXPECT_OK(connection->CheckHealth(kPatience));
  EXPECT_EQ(syscall(SYS_setresuid, -1, 0, -1), 0);
  return connection;
}

int64_t MemoryOf(const DaemonProcess& daemon, const std::string& field) {
  const std::string status =
      FileBytes(absl::StrCat("/proc/", daemon.process().pid(), "/status"));
  return std::stoll(status.substr(status.find(field) + field.size() + 1)) << 10;
}

}  // namespace tunerd
