#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace tunerd {

// Whether a process listens on the Unix socket. Never blocks.
bool IsListening(const std::string& socket);

// Where the output of a daemon that EnsureUserDaemon started goes. Each call of
// that moves a log of more than 1 MiB to "<log>.old".
std::string UserDaemonLog(const std::string& socket);

// Returns the socket of the user's own daemon for `device`, a UUID or
// "replay:FILE", and starts that daemon if none listens there. Safe in a
// process with threads, and when many processes call it at once. `cudnn_dir`,
// if not empty, becomes a new daemon's first cuDNN.
//
// FailedPrecondition if the GPU is drained, or with the daemon's last words if
// it does not come up.
absl::StatusOr<std::string> EnsureUserDaemon(const std::string& device,
                                             const std::string& cudnn_dir);

}  // namespace tunerd
