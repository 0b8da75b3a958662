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

// On its first start a daemon asks a worker for the GPU's model, which is slow
// while the driver is not yet initialized.
inline constexpr absl::Duration kLongestStart = absl::Seconds(30);

// How long a job waits for a daemon to start, if its remaining wait budget is
// `budget`. It is never less than a healthy daemon needs, so that a job with no
// budget still gets hits.
absl::Duration StartLimit(absl::Duration budget);

// Returns the socket of the user's own daemon for `device`, a UUID or
// "replay:FILE", and starts that daemon if none listens there. Safe in a
// process with threads, and when many processes call it at once. `cudnn_dir`,
// if not empty, becomes a new daemon's first cuDNN.
//
// Returns FailedPrecondition if the GPU is drained, or with the end of the
// daemon's log if it dies. Returns DeadlineExceeded if it is still starting
// after `limit`.
absl::StatusOr<std::string> EnsureUserDaemon(
    const std::string& device, const std::string& cudnn_dir,
    absl::Duration limit = kLongestStart);

// If TUNERD_REMOTE differs from the shared tier that the daemon was started
// with, returns a warning that names the fix. Otherwise empty.
std::string IgnoredRemoteWarning(const v1::GetStatusResponse& daemon);

}  // namespace tunerd
