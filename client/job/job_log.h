// The file "decisions" in a job's folder (TUNERD_JOB_DIR), from which the
// program that started the job learns how it was answered.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/unique_fd.h"
#include "tunerd/job/job.pb.h"

namespace tunerd {

// Appends one process's records to the log. Thread-safe. Many processes may
// append at once.
class JobLog {
 public:
  // About 30,000 records.
  static constexpr int64_t kMaxBytes = 16 << 20;

  // With an empty `job_dir` nothing is written.
  explicit JobLog(const std::string& job_dir, int64_t max_bytes = kMaxBytes);
  ~JobLog();

  // Does nothing if this has already logged the problem for that GPU, or once
  // the file is full or cannot be written: the job matters more than its log.
  // The first record that is lost leaves kLogFullMark.
  void Append(const job::Record& record);

 private:
  // The size of `file_`, if that is still the log. Some programs close every
  // descriptor that they do not know, and the number may then name one of their
  // own files. It is then released without being closed.
  std::optional<int64_t> SizeIfStillOurs()
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<int64_t> Open() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string job_dir_;
  const int64_t max_bytes_;
  absl::Mutex mutex_;
  bool writable_ ABSL_GUARDED_BY(mutex_);
  // Kept open, since in a sandbox opening costs more than cuDNN's heuristic.
  UniqueFd file_ ABSL_GUARDED_BY(mutex_);
  std::pair<dev_t, ino_t> identity_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<size_t> logged_ ABSL_GUARDED_BY(mutex_);  // Hashes.
};

// The records in the order written: one for each process, GPU and problem.
// Empty if the job ran no convolution. A record cut short is left out.
absl::StatusOr<std::vector<job::Record>> ReadJobLog(const std::string& job_dir);

}  // namespace tunerd
