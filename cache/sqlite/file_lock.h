#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/unique_fd.h"

namespace tunerd {

// The empty file beside a database that holds its locks. It is never renamed
// or deleted, so it stays the same lock when the database is set aside.
std::string LockPath(const std::string& database);

// Takes the right to read a file from those who may not write it. Whoever can
// read a file can lock it, and so could stop every write. Does nothing unless
// this user owns the file or is root.
void RestrictToWriters(const std::string& path);

// One hold of a lock. It excludes other threads as well as other processes,
// and ends with the object or the process. Taking one is DeadlineExceeded after
// `timeout`, since the holder may have been stopped.
class FileLock {
 public:
  // Covers every write and checkpoint. SQLite's own locks do not suffice:
  // before 3.51.3 it can lose commits when one connection writes while another
  // checkpoints. Creates the lock file.
  static absl::StatusOr<FileLock> ForWriting(const std::string& database,
                                             absl::Duration timeout);

  // A connection opens the database, -wal and -shm one after another, and must
  // not get some from before a renaming and some from after. These two exclude
  // each other, and neither waits for writes. ForOpening is shared, and holds
  // nothing if the lock file cannot be read.
  static absl::StatusOr<FileLock> ForOpening(const std::string& database,
                                             absl::Duration timeout);
  static absl::StatusOr<FileLock> ForReplacing(const std::string& database,
                                               absl::Duration timeout);

  FileLock(FileLock&&) = default;
  ~FileLock();

 private:
  explicit FileLock(UniqueFd fd) : fd_(std::move(fd)) {}

  UniqueFd fd_;
};

}  // namespace tunerd
