#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// Whether a process listens on the Unix socket. Never blocks.
bool IsListening(const std::string& socket);

// Where the output of a daemon that EnsureUserDaemon started goes. Each call of
// that moves a log of more than 1 MiB to "<log>.old".
std::string UserDaemonLog(const std::string& socket);

// A first start asks a worker for the GPU's model, on a driver that may be
// cold.
inline constexpr absl::Duration kLongestStart = absl::Seconds(30);

// How long a job that may still wait for `budget` gives a daemon to start: at
// least enough for a healthy one, so that a warm cache hits.
absl::Duration StartLimit(absl::Duration budget);

// Returns the socket of the user's own daemon for `device`, a UUID or
// "replay:FILE", and starts that daemon if none listens there. Safe in a
// process with threads, and when many processes call it at once. `cudnn_dir`,
// if not empty, becomes a new daemon's first cuDNN.
//
// FailedPrecondition if the GPU is drained, or with the daemon's last words if
// it dies. DeadlineExceeded if it is still starting after `limit`.
absl::StatusOr<std::string> EnsureUserDaemon(
    const std::string& device, const std::string& cudnn_dir,
    absl::Duration limit = kLongestStart);

// A warning, with the cure, if TUNERD_REMOTE names another shared tier than the
// one that this daemon was started with. Otherwise empty.
std::string IgnoredRemoteWarning(const v1::GetStatusResponse& daemon);

}  // namespace tunerd
