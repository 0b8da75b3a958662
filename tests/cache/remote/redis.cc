#include "tests/cache/remote/redis.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <utility>

#include "base/unique_fd.h"
#include "host/environment.h"
#include "host/user_daemon.h"
#include "tests/host/machine.h"

namespace tunerd {

int FreeLoopbackPort() {
  const UniqueFd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {.sin_family = AF_INET,
                         .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  EXPECT_EQ(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

absl::Status Redis::Start(const std::vector<std::string>& flags) {
  const std::optional<std::string> program = FindOnPath("redis-server");
  if (!program) return absl::NotFoundError("install the package redis-server");
  ProcessSpec spec{.argv = {*program, "--port", "0", "--unixsocket", socket(),
                            "--save", "", "--dir", path(), "--logfile", "log"},
                   .die_with_parent = true};
  spec.argv.insert(spec.argv.end(), flags.begin(), flags.end());
  ASSIGN_OR_RETURN(process_, Subprocess::Start(spec));
  if (BecomesTrue([&] { return IsListening(socket()); }))
    return absl::OkStatus();
  return absl::UnavailableError(FileBytes(*this / "log"));
}

std::string Redis::Command(std::vector<std::string> words) const {
  words.insert(words.begin(),
               {FindOnPath("redis-cli").value(), "-s", socket()});
  return RunAndCapture({.argv = std::move(words)}, absl::Minutes(1))
      .value()
      .out;
}

void Redis::Kill() {
  process_->Kill(SIGKILL);
  process_->Wait();
}

}  // namespace tunerd
