// When a client's call measures a provisional entry again.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "base/clock.h"
#include "host/gpus.h"
#include "tuner/search/sweep.h"

namespace tunerd {

// Rations the attempts on each key. Thread-safe.
class RemeasureThrottle {
 public:
  explicit RemeasureThrottle(const Clock& clock = Clock::Wall())
      : clock_(clock) {}

  // Whether to try now; a yes counts as an attempt. A job that is `waiting` is
  // also spared an entry that has only just been measured.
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
