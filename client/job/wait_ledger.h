#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace tunerd {

// The time that a job has spent waiting for sweeps. A moment in which several
// threads or processes waited counts once. Thread-safe.
//
// Processes share it by appending to the file "waits" in the job's folder. That
// needs no lock, so a stopped or killed process cannot block the others.
class WaitLedger {
 public:
  // With an empty `job_dir` it counts this object's waits alone.
  explicit WaitLedger(const std::string& job_dir);

  // Records a wait. The times come from Clock::Steady(), which is the same for
  // all of a machine's processes.
  void Charge(absl::Time start, absl::Time end);

  absl::Duration Spent();

 private:
  void Merge(absl::Time start, absl::Time end)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string path_;
  absl::Mutex mutex_;
  off_t bytes_read_ ABSL_GUARDED_BY(mutex_) = 0;
  // Start to end; no two overlap.
  std::map<absl::Time, absl::Time> waits_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tunerd
