#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace tunerd {

// Takes the right to listen on `socket` and its admin socket, for as long as
// the descriptor is open. Without it, gRPC would silently take over a running
// daemon's socket. AlreadyExists if another daemon has it; InvalidArgument if
// the path is too long, or something else is there.
absl::StatusOr<UniqueFd> LockSocket(const std::string& socket);

}  // namespace tunerd
