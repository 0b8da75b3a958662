#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"

namespace tunerd {

// Knows the user behind each open connection, and keeps each user within a fair
// share of the daemon's descriptors. gRPC owns the descriptors and does not say
// when it closes one, so the table looks when it needs room. Thread-safe.
class ConnectionTable {
 public:
  struct Peer {
    uid_t user = 0;
    bool is_daemon = false;  // The daemon is calling itself.
  };

  // While one of these lives, its connection is not closed to make room.
  using Call = std::shared_ptr<const Peer>;

  explicit ConnectionTable(int capacity) : capacity_(capacity) {}

  // Adds a socket that was just accepted. If its user has no place left, it
  // takes that of the user's connection that has been idle longest. False if
  // none is idle: the caller must then close it.
  bool Admit(int fd);

  // Whether gRPC has yet to close so many sockets that no more should be
  // accepted for now.
  bool Overfull();

  // Begins a call on `fd`. A socket that is not in the table counts as that of
  // a user who does not exist.
  Call BeginCall(int fd);

 private:
  struct Row {
    ino_t inode = 0;  // Tells the socket from a later file with its number.
    Call peer;        // Shared with the calls in flight.
    uint64_t used_at = 0;
    bool evicted = false;
  };

  bool HasRoomFor(uid_t user) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  void ForgetClosed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool EvictOneOf(uid_t user) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int capacity_;
  absl::Mutex mutex_;
  absl::flat_hash_map<int, Row> rows_ ABSL_GUARDED_BY(mutex_);
  uint64_t ticks_ ABSL_GUARDED_BY(mutex_) = 0;  // Orders Row::used_at.
};

// Raises the process's limit on open files as far as it may, and returns how
// many connections then leave enough for the cache and the worker.
int ClaimConnectionCapacity();

}  // namespace tunerd
