#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace tunerd {

class AdminHandler;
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
    AdminHandler& admin;
  };

  // The caller holds the socket's lock. Every user may connect to `socket` if
  // it is `shared`. Changes the umask for a moment, so no other thread may be
  // creating files.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(
      const Handlers& handlers, const std::string& socket, bool shared);

  // Gives the calls in flight a moment, cancels them, and removes the sockets.
  ~RpcServer();

  // The number of calls so far, without health checks and reflection.
  uint64_t calls() const;

 private:
  struct Impl;
  explicit RpcServer(std::unique_ptr<Impl> impl);

  const std::unique_ptr<Impl> impl_;
};

}  // namespace tunerd
