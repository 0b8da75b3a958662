#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "cache/files.h"

namespace tunerd {

// The right to listen on a socket and its admin socket, and so to replace their
// files.
class SocketLock {
 public:
  // AlreadyExists if another daemon has it; InvalidArgument if the path is too
  // long, or something else is there.
  static absl::StatusOr<SocketLock> Take(const std::string& socket);

  // Takes the right again if the lock's file has been deleted, since a lock on
  // a deleted file keeps nobody out. Fails if another daemon was faster.
  absl::Status Renew();

  const std::string& socket() const { return socket_; }

 private:
  explicit SocketLock(std::string socket) : socket_(std::move(socket)) {}

  // Whether the lock is held now.
  absl::StatusOr<bool> TryLock();

  std::string socket_;
  UniqueFd fd_;
  FileId file_;
};

}  // namespace tunerd
