#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/unique_fd.h"
#include "cache/files.h"
#include "server/rpc/connection_table.h"
#include "server/rpc/socket_lock.h"

namespace tunerd {

// Accepts connections on Unix sockets, on a thread of its own, and listens
// again when a socket's file is deleted or replaced. gRPC's own listener does
// not, stops for good after one failed accept, and hides who the peer is.
class Listener {
 public:
  struct Endpoint {
    std::string path;
    mode_t mode = 0;
    // Takes over a non-blocking connection that the table has admitted.
    std::function<void(UniqueFd)> serve;
  };

  // Binds the endpoints in order. `lock` must cover their paths. It and
  // `connections` must outlive the listener.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(
      std::vector<Endpoint> endpoints, SocketLock& lock,
      ConnectionTable& connections);

  // Removes the sockets' files, unless they are another daemon's by now.
  ~Listener();

  // Not OK once it has lost a socket and cannot listen there again.
  absl::Status status() const;

 private:
  struct Socket {
    Endpoint endpoint;
    UniqueFd fd;
    FileId file;
  };

  Listener(SocketLock& lock, ConnectionTable& connections)
      : lock_(lock), connections_(connections) {}

  static absl::Status Bind(Socket& socket);
  void Run();
  void Accept(const Socket& socket);
  absl::Status RestoreFiles();

  SocketLock& lock_;
  ConnectionTable& connections_;
  std::vector<Socket> sockets_;
  UniqueFd stop_event_;
  bool accept_failed_ = false;  // The last time. Keeps the log short.
  std::thread thread_;

  mutable absl::Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tunerd
