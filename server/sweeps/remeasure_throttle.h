// When a client's call measures a provisional entry again.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "base/clock.h"
#include "host/gpus.h"
#include "tuner/search/sweep.h"

namespace tunerd {

// Limits how often each key is measured again. Thread-safe.
class RemeasureThrottle {
 public:
  explicit RemeasureThrottle(const Clock& clock = Clock::Wall())
      : clock_(clock) {}

  // Whether to try now; true counts as an attempt. If the caller is a `waiting`
  // job, the same interval must also have passed since the entry was measured.
  bool Grant(const v1::Entry& entry, bool waiting);

 private:
  const Clock& clock_;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, absl::Time> not_before_
      ABSL_GUARDED_BY(mutex_);
};

// Whether a sweep would now be allowed clearly more memory than `entry`'s was.
bool HasMoreMemory(const v1::Entry& entry, const GpuActivity& activity,
                   const SweepOptions& options);

}  // namespace tunerd
