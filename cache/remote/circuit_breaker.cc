#include "cache/remote/circuit_breaker.h"

#include <algorithm>
#include <future>
#include <thread>

namespace tunerd::remote {

// Shared with the thread of the call in progress, which may outlive the
// CircuitBreaker.
struct CircuitBreaker::Lane {
  explicit Lane(std::unique_ptr<Backend> owned) : backend(std::move(owned)) {}

  const std::unique_ptr<Backend> backend;
  absl::Mutex mutex;
  bool free ABSL_GUARDED_BY(mutex) = true;
};

CircuitBreaker::CircuitBreaker(std::unique_ptr<Backend> backend,
                               absl::Duration timeout, const Clock& clock)
    : lane_(std::make_shared<Lane>(std::move(backend))),
      timeout_(timeout),
      clock_(clock) {}

absl::Status CircuitBreaker::RunInTime(Work work) {
  const absl::Time deadline = Clock::Steady().Now() + timeout_;
  const auto late = [this] {
    return absl::DeadlineExceededError("no answer within " +
                                       absl::FormatDuration(timeout_));
  };
  const bool free =
      lane_->mutex.LockWhenWithTimeout(absl::Condition(&lane_->free), timeout_);
  lane_->free = false;
  lane_->mutex.Unlock();
  if (!free) return late();

  std::packaged_task<absl::Status()> task(
      [lane = lane_, work = std::move(work)] {
        absl::Status status = work(*lane->backend);
        const absl::MutexLock lock(&lane->mutex);
        lane->free = true;
        return status;
      });
  std::future<absl::Status> status = task.get_future();
  std::thread(std::move(task)).detach();
  const auto left = absl::ToChronoNanoseconds(deadline - Clock::Steady().Now());
  return status.wait_for(left) == std::future_status::ready ? status.get()
                                                            : late();
}

absl::Status CircuitBreaker::Run(Access access, Work work) {
  if (const Health now = health();
      now.paused || (now.writes_paused && access == Access::kWrite)) {
    return now.last_failure;
  }
  absl::Status status = RunInTime(std::move(work));
  const absl::MutexLock lock(&mutex_);
  if (status.ok()) {
    all_.next = kFirstPause;
    if (access == Access::kWrite) writes_.next = kFirstPause;
    return status;
  }
  ++failures_;
  last_failure_ = status;
  const bool refused =
      access != Access::kRead && !absl::IsDeadlineExceeded(status);
  Pause& pause = refused ? writes_ : all_;
  pause.until = clock_.Now() + pause.next;
  pause.next = std::min(2 * pause.next, kLongestPause);
  return status;
}

CircuitBreaker::Health CircuitBreaker::health() const {
  const absl::MutexLock lock(&mutex_);
  const absl::Time now = clock_.Now();
  return {failures_, last_failure_, now < all_.until, now < writes_.until};
}

}  // namespace tunerd::remote
