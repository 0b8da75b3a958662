// Divides what the daemon has little of among the users of the machine.
#pragma once

#include <sys/types.h>

#include <compare>
#include <cstdint>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"

namespace tunerd {

// Who a call is from. Shares go by `user`, which the kernel reports. The client
// chooses `id`, so that only orders the calls of one user.
struct Requester {
  auto operator<=>(const Requester&) const = default;

  uid_t user = static_cast<uid_t>(-1);  // By default, the daemon's own work.
  uint64_t id = 0;
};

// Whether a user who has `held` places may take another, when `free` places
// are left. So the first user can get half of all places, and the next one
// half of the rest.
inline bool WithinFairShare(int64_t held, int64_t free) { return held < free; }

// A number of places that users take and give back under that rule.
// Thread-safe.
class FairShare {
 public:
  explicit FairShare(int64_t capacity) : capacity_(capacity) {}

  // Takes all `count` places if the user may take the first of them, as though
  // `set_aside` of the free places did not exist.
  bool Take(uid_t user, int64_t count = 1, int64_t set_aside = 0) {
    const absl::MutexLock lock(&mutex_);
    const auto held = by_user_.find(user);
    if (!WithinFairShare(held == by_user_.end() ? 0 : held->second,
                         capacity_ - set_aside - taken_)) {
      return false;
    }
    taken_ += count;
    by_user_[user] += count;
    return true;
  }

  void GiveBack(uid_t user, int64_t count = 1) {
    const absl::MutexLock lock(&mutex_);
    taken_ -= count;
    by_user_[user] -= count;
    if (by_user_[user] == 0) by_user_.erase(user);
  }

  int64_t capacity() const { return capacity_; }

 private:
  const int64_t capacity_;
  absl::Mutex mutex_;
  int64_t taken_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<uid_t, int64_t> by_user_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tunerd
