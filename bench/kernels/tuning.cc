#include "bench/kernels/tuning.h"

#include <fcntl.h>

#include <filesystem>

#include "base/clock.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "client/rpc/connection.h"
#include "host/paths.h"
#include "host/subprocess.h"

namespace tunerd {

absl::StatusOr<Tuning> TuneFromEmptyCache(
    const std::string& folder, const std::vector<std::string>& daemon_flags,
    const v1::TuneRequest& request) {
  std::error_code error;
  if (!std::filesystem::create_directories(folder, error)) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot make the new folder ", folder));
  }
  const std::string socket = folder + "/socket";
  const std::string log_path = folder + "/log";
  const UniqueFd log(
      open(log_path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  ASSIGN_OR_RETURN(const std::string program, FindProgram("tunerd"));
  ProcessSpec spec = {
      .argv = {program, "--socket", socket, "--db", folder + "/cache.db",
               "--record", folder + "/sweeps.replay"},
      .environment = {{"TUNERD_REMOTE", std::nullopt}},
      .descriptors = {{STDERR_FILENO, log.get()}},
      .die_with_parent = true};
  spec.argv.insert(spec.argv.end(), daemon_flags.begin(), daemon_flags.end());
  ASSIGN_OR_RETURN(const auto daemon, Subprocess::Start(spec));
  Connection connection(socket);
  while (!connection.CheckHealth(absl::Seconds(1)).ok()) {
    if (daemon->Wait(absl::Milliseconds(20))) {
      return absl::FailedPreconditionError("tunerd did not start; see " +
                                           log_path);
    }
  }

  Tuning tuning;
  tuning.decisions.resize(request.problems_size());
  const absl::Time start = Clock::Steady().Now();
  RETURN_IF_ERROR(connection.Tune(
      request, absl::InfiniteDuration(), [&](const v1::TuneResponse& step) {
        if (step.has_decision())
          tuning.decisions.at(step.index()) = step.decision();
      }));
  tuning.elapsed = Clock::Steady().Now() - start;
  daemon->Kill(SIGTERM);
  daemon->Wait();
  return tuning;
}

}  // namespace tunerd
