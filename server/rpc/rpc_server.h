#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace tunerd {

class AdminHandler;
class SavingsHandler;
class SocketLock;
class StatusHandler;
class TunerHandler;

// The daemon's two gRPC servers: Tuner on a socket and Admin beside it, each
// with health and reflection.
class RpcServer {
 public:
  // These must outlive the server.
  struct Handlers {
    TunerHandler& tuner;
    StatusHandler& status;
    SavingsHandler& savings;
    AdminHandler& admin;
  };

  // Listens on the socket of `lock`, which must outlive the server. Every user
  // may connect to it if it is `shared`.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(
      const Handlers& handlers, SocketLock& lock, bool shared);

  // Removes the sockets, gives the calls in flight a moment, and cancels them.
  ~RpcServer();

  // The number of calls so far, without health checks, reflection and CallSelf.
  uint64_t calls() const;

  // Not OK once clients can no longer reach it, and never will again.
  absl::Status status() const;

  // Connects to the clients' socket and makes a Decide call, as a job would.
  absl::Status CallSelf(absl::Duration timeout) const;

 private:
  struct Impl;
  explicit RpcServer(std::unique_ptr<Impl> impl);

  const std::unique_ptr<Impl> impl_;
};

}  // namespace tunerd
