// Where a shared tier keeps its bytes.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace tunerd::remote {

// Named values and leases. Names consist of hexadecimal digits and dots. For
// one thread at a time; a call may block without end.
class Backend {
 public:
  struct Names {
    std::vector<std::string> names;
    std::string next;  // The cursor of the next page; empty after the last.
  };

  virtual ~Backend() = default;

  // Empty if there is none.
  virtual absl::StatusOr<std::optional<std::string>> Get(
      const std::string& name) = 0;

  // Stores `value`, unless Get would no longer give `expected`: then false.
  virtual absl::StatusOr<bool> Swap(const std::string& name,
                                    const std::optional<std::string>& expected,
                                    const std::string& value) = 0;

  virtual absl::Status Remove(const std::string& name) = 0;

  // `cursor` starts empty. A name may come more than once.
  virtual absl::StatusOr<Names> List(const std::string& cursor) = 0;

  // Takes or renews a lease. False while another owner's has not expired. One
  // that would last more than twice `ttl` comes from a wrong clock, and counts
  // as expired.
  virtual absl::StatusOr<bool> Lease(const std::string& name,
                                     const std::string& owner,
                                     absl::Duration ttl) = 0;
  // Does nothing unless the lease is `owner`'s.
  virtual absl::Status Release(const std::string& name,
                               const std::string& owner) = 0;
};

std::unique_ptr<Backend> NewFolderBackend(std::string folder);

struct RedisAddress {
  std::string socket;  // If set, in place of host and port.
  std::string host;
  int port = 6379;
  int database = 0;
  std::string user;
  std::string password_file;  // Read at each connection, so it may change.
};

// Connects when first used, and again after a fault.
std::unique_ptr<Backend> NewRedisBackend(RedisAddress address,
                                         absl::Duration timeout);

}  // namespace tunerd::remote
