// The file "decisions" in a job's folder (TUNERD_JOB_DIR), from which the
// program that started the job learns how it was answered.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "client/job/usage.h"
#include "tunerd/job/job.pb.h"

namespace tunerd {

// Appends one process's records to the log. Thread-safe. Many processes may
// append at once.
//
// The file is mapped, because a job with ever new sizes logs hundreds of
// records in each step, and in a sandbox a write costs a good part of a
// heuristic query. No descriptor stays open, since some programs close those
// that they do not know.
class JobLog {
 public:
  // About 30,000 records.
  static constexpr size_t kMaxBytes = 16 << 20;

  // With an empty `job_dir` nothing is written.
  explicit JobLog(std::string job_dir, size_t max_bytes = kMaxBytes);
  JobLog(const JobLog&) = delete;
  JobLog& operator=(const JobLog&) = delete;
  ~JobLog();

  // Appends the record, unless this has already logged the problem for that
  // GPU. Returns the counters of the problem's record, which live as long as
  // this does.
  //
  // Returns null once the file is full or cannot be written: the job matters
  // more than its log. The first record that is lost leaves kLogFullMark.
  Usage* Append(const job::Record& record);

  // Appends the records of another log, whether or not their problems repeat.
  void AppendAll(absl::Span<const job::Record> records);

 private:
  Usage* Write(const job::Record& record) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Makes sure that the file's first `bytes` are mapped and have disk space.
  bool Reserve(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string job_dir_;
  const size_t max_bytes_;
  absl::Mutex mutex_;
  bool writable_ ABSL_GUARDED_BY(mutex_);
  char* mapping_ ABSL_GUARDED_BY(mutex_) = nullptr;
  ino_t inode_ ABSL_GUARDED_BY(mutex_) = 0;  // Of the mapped file.
  size_t reserved_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t position_ ABSL_GUARDED_BY(mutex_) = 0;  // No slot before it is free.
  // By a hash of the GPU and the problem.
  absl::flat_hash_map<size_t, Usage*> logged_ ABSL_GUARDED_BY(mutex_);
};

// The records in the order written: one for each process, GPU and problem.
// Empty if the job ran no convolution. An unfinished record is left out.
absl::StatusOr<std::vector<job::Record>> ReadJobLog(const std::string& job_dir);

}  // namespace tunerd
