#include "tests/cache/remote/redis.h"

#include <csignal>

#include "host/environment.h"
#include "host/user_daemon.h"
#include "tests/host/machine.h"

namespace tunerd {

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

void Redis::Kill() {
  process_->Kill(SIGKILL);
  process_->Wait();
}

}  // namespace tunerd
