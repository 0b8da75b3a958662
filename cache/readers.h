#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "cache/files.h"
#include "cache/sqlite/connection.h"
#include "cache/tables/schema.h"

namespace tunerd {

using SqlBody = absl::FunctionRef<absl::Status(sql::Connection&)>;

// A pool of read-only connections to whichever file is at a path now.
// Thread-safe.
class Readers {
 public:
  struct Options {
    std::string path;
    Migrations steps;
    absl::Duration timeout;
    // A file that is missing or yet to be migrated reads as empty, and the -wal
    // and -shm may be created. For a daemon, whose next write creates or
    // migrates the file.
    bool owner = false;
  };

  struct Result {
    absl::Status status;
    FileId file;  // What was read. All zeros if it was no file.
  };

  explicit Readers(Options options) : options_(std::move(options)) {}

  // Runs `body` on one snapshot. It may run more than once.
  Result Read(SqlBody body);

  void CloseIdle();

  // Closes every connection, and runs `body` before any is opened again. False
  // if the reads in progress do not end within `timeout`.
  bool WhileAllClosed(absl::Duration timeout, absl::FunctionRef<void()> body);

 private:
  struct Reader {
    sql::Connection db;
    sql::Connection::Mode mode;
    FileId file;
  };

  Result ReadWithoutLocks(SqlBody body);
  // On `idle` if there is one, and else on a new connection.
  Result ReadOn(std::optional<Reader> idle, SqlBody body);

  bool IsCurrent(const Reader& reader) const;
  std::optional<Reader> TakeIdle();
  void KeepIdle(Reader reader);

  // Sets `file` even if it fails.
  absl::StatusOr<Reader> Open(FileId& file) const;
  absl::StatusOr<Reader> OpenFile(FileId file) const;
  absl::StatusOr<Reader> Connect(sql::Connection::Mode mode, FileId file) const;

  const Options options_;
  absl::Mutex mutex_;
  std::vector<Reader> idle_ ABSL_GUARDED_BY(mutex_);
  int reading_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tunerd
