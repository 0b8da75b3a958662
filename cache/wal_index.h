// SQLite's -shm file: the index of the log, which every connection maps into
// memory. It holds nothing that cannot be rebuilt from the log, but SQLite
// trusts it. A truncated one causes SIGBUS or hides commits, and after a
// deletion two processes would each use their own and overwrite commits.
#pragma once

#include <sys/types.h>

#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "cache/files.h"

namespace tunerd {

std::string WalIndexPath(const std::string& database);

// Whether the index exists and this user may not read it.
bool IsShutOutOfWalIndex(const std::string& database);

// Notices when the index of a database is no longer what this process mapped.
// Thread-safe.
class WalIndexWatch {
 public:
  enum class Verdict {
    kIntact,
    // At first sight its last block is incomplete. It was truncated, or its
    // writer was killed while extending it.
    kIncomplete,
    kTruncated,
    kReplaced,
  };

  explicit WalIndexWatch(const std::string& database)
      : database_(database), path_(WalIndexPath(database)) {}

  // Call this before each transaction. A verdict other than kIntact stands
  // until Forget.
  Verdict Check();

  // Call this after each transaction, which may have mapped the index.
  void NoteIfNew();

  // Call this when all connections have been closed.
  void Forget();

 private:
  struct Sighting {
    FileId database;
    FileId index;  // All zeros if none has been seen.
    off_t size = 0;
  };

  Sighting LookAtIndex() const;

  const std::string database_;
  const std::string path_;
  absl::Mutex mutex_;
  Sighting seen_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tunerd
