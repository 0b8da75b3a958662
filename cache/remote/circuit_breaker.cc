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

absl::Status CircuitBreaker::Run(Work work) {
  if (const Health now = health(); now.paused) return now.last_failure;
  absl::Status status = RunInTime(std::move(work));
  const absl::MutexLock lock(&mutex_);
  if (status.ok()) {
    next_pause_ = kFirstPause;
  } else {
    ++failures_;
    last_failure_ = status;
    paused_until_ = clock_.Now() + next_pause_;
    next_pause_ = std::min(2 * next_pause_, kLongestPause);
  }
  return status;
}

CircuitBreaker::Health CircuitBreaker::health() const {
  const absl::MutexLock lock(&mutex_);
  return {failures_, last_failure_, clock_.Now() < paused_until_};
}

}  // namespace tunerd::remote
