#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace tunerd {

// The kernel's limit on a socket's path, in bytes.
inline constexpr size_t kMaxSocketPath = 107;

// Connects without blocking, and returns a non-blocking descriptor. The error's
// message is the cause alone:
//   NotFound            there is no such socket, or nobody listens on it
//   PermissionDenied    this user may not connect
//   ResourceExhausted   the listener's queue is full
//   InvalidArgument     the path cannot name a socket
absl::StatusOr<UniqueFd> ConnectUnix(const std::string& path);

}  // namespace tunerd
