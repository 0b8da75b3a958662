#include "tests/server/daemon.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "base/unique_fd.h"
#include "host/files.h"
#include "tests/host/machine.h"

namespace tunerd {
namespace {

std::vector<int> NumbersIn(const std::string& path) {
  std::ifstream file(path);
  return {std::istream_iterator<int>(file), std::istream_iterator<int>()};
}

}  // namespace

std::string Stage::Worker() { return BuildPath("tests/bin/scripted_worker"); }

void Stage::Set(Cue cue, bool on) const {
  if (on) {
    std::ofstream(CuePath(path(), cue)).flush();
  } else {
    std::filesystem::remove(CuePath(path(), cue));
  }
}

std::vector<int> Stage::Opened() const { return NumbersIn(OpenedPath(path())); }

std::vector<int> Stage::Workers() const {
  return NumbersIn(WorkersPath(path()));
}

bool Stage::AwaitOpened(int count) const {
  return BecomesTrue([&] { return std::ssize(Opened()) >= count; });
}

std::string Stage::InstallCudnn(int version) const {
  const std::string name = absl::StrCat("cudnn-", version);
  if (std::filesystem::create_directory(*this / name)) {
    Write(name + "/libcudnn.so.9", absl::StrCat(version));
  }
  return Canonical(*this / name);
}

absl::Status DaemonProcess::Start(std::vector<std::string> flags) {
  flags_ = flags;
  const auto given = [&](const char* flag) {
    return std::ranges::find(flags, flag) != flags.end();
  };
  // Returns the flag's value.
  const auto ensure = [&](const char* flag, const std::string& value) {
    if (!given(flag)) flags.insert(flags.end(), {flag, value});
    return *std::next(std::ranges::find(flags, flag));
  };
  if (!given("--user")) flags.emplace_back("--system");
  if (!given("--device")) {
    ensure("--device", kScriptedUuid);
    ensure("--worker", Worker());
    ensure("--cudnn-dir", InstallCudnn(91900));
  }
  socket_ = ensure("--socket", socket_);
  db_ = ensure("--db", db_);

  const UniqueFd log_file(open((*this / "log").c_str(),
                               O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  ProcessSpec spec{.argv = wrapper,
                   .environment = environment,
                   .descriptors = {{STDERR_FILENO, log_file.get()}},
                   .die_with_parent = true};
  spec.argv.push_back(BuildPath("bin/tunerd"));
  spec.argv.insert(spec.argv.end(), flags.begin(), flags.end());
  // Tests must not publish to the tier of whoever runs them.
  spec.environment.try_emplace("TUNERD_REMOTE");
  spec.environment.try_emplace("TUNERD_REMOTE_PASSWORD_FILE");
  spec.environment[kScriptVariable] = path();
  ASSIGN_OR_RETURN(process_, Subprocess::Start(spec));
  connection_ = std::make_unique<Connection>(socket_);

  std::optional<ProcessExit> exit;
  const bool settled = BecomesTrue([&] {
    exit = process_->Wait(absl::ZeroDuration());
    const auto answer = connection_->GetStatus(kPatience);
    return exit || (answer.ok() && answer->pid() == process_->pid());
  });
  if (settled && !exit) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(exit ? exit->Describe() : "no answer", ": ", log()));
}

ProcessExit DaemonProcess::Stop(int signal) {
  process_->Kill(signal);
  return process_->Wait();
}

absl::Status DaemonProcess::Restart() {
  Stop();
  return Start(flags_);
}

v1::GetStatusResponse DaemonProcess::status() const {
  const absl::StatusOr<v1::GetStatusResponse> status =
      connection_->GetStatus(kPatience);
  EXPECT_OK(status) << log();
  return status.value_or(v1::GetStatusResponse());
}

std::string DaemonProcess::log() const { return FileBytes(*this / "log"); }

}  // namespace tunerd
