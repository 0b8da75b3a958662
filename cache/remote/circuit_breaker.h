#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "base/clock.h"
#include "base/status.h"
#include "cache/remote/backend.h"

namespace tunerd::remote {

// Keeps a backend from holding its callers up. Each call has a time limit, even
// where the system call has none, as in a name look-up or on a hung mount.
// After a failure, calls fail at once for a while. A write that is refused
// pauses only writes, so a full or read-only backend is still read.
// Thread-safe.
class CircuitBreaker {
 public:
  // The pause doubles with each failure in a row.
  static constexpr absl::Duration kFirstPause = absl::Seconds(5);
  static constexpr absl::Duration kLongestPause = absl::Minutes(1);

  // A removal is tried even while writes pause, because it makes room.
  enum class Access { kRead, kWrite, kRemove };

  struct Health {
    uint64_t failures = 0;
    absl::Status last_failure;
    bool paused = false;
    bool writes_paused = false;
  };

  // `clock` times the pauses.
  CircuitBreaker(std::unique_ptr<Backend> backend, absl::Duration timeout,
                 const Clock& clock);

  // Calls a method of the backend, with copies of the arguments, since it may
  // go on after this has given up.
  template <typename Result, typename... Parameters, typename... Arguments>
  Result Call(Access access, Result (Backend::*method)(Parameters...),
              Arguments... arguments) {
    const auto result = std::make_shared<Result>();
    RETURN_IF_ERROR(Run(access, [=](Backend& backend) {
      *result = (backend.*method)(arguments...);
      return StatusIn(*result);
    }));
    return std::move(*result);
  }

  Health health() const;

 private:
  using Work = std::function<absl::Status(Backend&)>;
  struct Lane;

  struct Pause {
    absl::Time until = absl::InfinitePast();
    absl::Duration next = kFirstPause;
  };

  static absl::Status StatusIn(const absl::Status& status) { return status; }
  template <typename T>
  static absl::Status StatusIn(const absl::StatusOr<T>& value) {
    return value.status();
  }

  absl::Status Run(Access access, Work work);
  absl::Status RunInTime(Work work);

  const std::shared_ptr<Lane> lane_;
  const absl::Duration timeout_;
  const Clock& clock_;

  mutable absl::Mutex mutex_;
  uint64_t failures_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status last_failure_ ABSL_GUARDED_BY(mutex_);
  Pause all_ ABSL_GUARDED_BY(mutex_);
  Pause writes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tunerd::remote
