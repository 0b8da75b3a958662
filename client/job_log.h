// The file "decisions" in a job's folder (TUNERD_JOB_DIR), from which the
// program that started the job learns how it was answered.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "tunerd/job/job.pb.h"

namespace tunerd {

// One process's end of the log. Thread-safe. Many processes may append at once.
class JobLog {
 public:
  // Some 30,000 records.
  static constexpr int64_t kMaxBytes = 16 << 20;

  // With an empty `job_dir` nothing is written.
  explicit JobLog(const std::string& job_dir, int64_t max_bytes = kMaxBytes);

  // Does nothing if this has already logged the problem for that GPU, or once
  // the file is full or cannot be written: the job matters more than its log.
  void Append(const job::Record& record);

 private:
  const std::string path_;
  const int64_t max_bytes_;
  absl::Mutex mutex_;
  bool open_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<size_t> logged_ ABSL_GUARDED_BY(mutex_);  // Hashes.
};

// The records in the order written: one for each process, GPU and problem.
// Empty if the job ran no convolution. A record cut short is left out.
absl::StatusOr<std::vector<job::Record>> ReadJobLog(const std::string& job_dir);

}  // namespace tunerd
