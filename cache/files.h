// Inspects and renames the cache's files, without opening a transaction.
#pragma once

#include <sys/types.h>

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cache/sqlite/connection.h"
#include "cache/tables/schema.h"

namespace tunerd {

// Tells a file from one that took its place.
struct FileId {
  // All zeros if there is no file.
  static FileId Of(const std::string& path);
  bool operator==(const FileId&) const = default;

  dev_t device = 0;
  ino_t inode = 0;
};

enum class FileContent { kMissing, kEmpty, kCache };

// Judges the file by its header, and changes and creates nothing.
// FailedPrecondition if it is not tunerd's or is newer than `steps`;
// sql::Corruption if it was a cache and its header is destroyed.
absl::StatusOr<FileContent> InspectFile(const std::string& path,
                                        Migrations steps);

// The same for a file that is open and not empty.
absl::Status CheckFileHeader(sql::Connection& db, const std::string& path,
                             Migrations steps);

bool HasWalFile(const std::string& path);

// A value that changes whenever a checkpoint writes to the database or the log
// starts over. Waits a moment if the database has only just been written.
std::string CheckpointStamp(const std::string& path);

// The caller of the next two holds FileLock::ForReplacing.

// Renames the database together with its -wal and -shm, and returns its new
// name, which no file had.
absl::StatusOr<std::string> RenameAside(const std::string& path,
                                        absl::Time now);

// Where the database is missing or empty, gets its -wal and -shm out of the way
// of a new one. Returns RenameAside's name if the log held anything, else "".
absl::StatusOr<std::string> ClearLeftovers(const std::string& path,
                                           absl::Time now);

}  // namespace tunerd
