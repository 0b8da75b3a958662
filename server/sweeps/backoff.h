#pragma once

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "base/clock.h"
#include "server/sweeps/queue.h"

namespace tunerd {

// Pauses the sweeps of a key, or of a whole cuDNN, that keep failing. Each
// further failure doubles the pause, and a success ends it. For one thread.
class Backoff {
 public:
  explicit Backoff(const Clock& clock = Clock::Steady()) : clock_(clock) {}

  // The miss to answer with in place of sweeping, if any.
  std::optional<v1::Decision> Check(const SweepQueue::Job& job) const;

  void Failed(const SweepQueue::Job& job, const absl::Status& why);
  void Succeeded(const SweepQueue::Job& job);

 private:
  struct Streak {
    int failures = 0;
    absl::Time paused_until = absl::InfinitePast();
    absl::Status last;
  };
  using Streaks = absl::flat_hash_map<std::string, Streak>;

  // Returns the streak's new length.
  int Extend(Streaks& streaks, const std::string& name, int tolerated,
             const absl::Status& why);

  const Clock& clock_;
  Streaks by_key_;
  Streaks by_cudnn_;
};

}  // namespace tunerd
