#include "cache/wal_index.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace tunerd {
namespace {

// From SQLite's file format. A new index has up to three bytes, and then grows
// to whole blocks, a page at a time.
constexpr off_t kNewIndexBytes = 3;
constexpr off_t kIndexBlockBytes = 32768;

}  // namespace

std::string WalIndexPath(const std::string& database) {
  return database + "-shm";
}

bool IsShutOutOfWalIndex(const std::string& database) {
  const std::string path = WalIndexPath(database);
  return faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) != 0 &&
         errno == EACCES;
}

// Never opens the file: closing it would drop SQLite's locks.
WalIndexWatch::Sighting WalIndexWatch::LookAtIndex() const {
  struct stat info = {};
  if (stat(path_.c_str(), &info) != 0) return {};
  return {.index = {info.st_dev, info.st_ino}, .size = info.st_size};
}

WalIndexWatch::Verdict WalIndexWatch::Check() {
  // Looking under the lock keeps an old look from being compared with a newer.
  const absl::MutexLock lock(&mutex_);
  const Sighting now = LookAtIndex();
  if (seen_.index == FileId()) {
    // SQLite would reuse it as it is, if another process has it open.
    return now.size > kNewIndexBytes && now.size % kIndexBlockBytes != 0
               ? Verdict::kIncomplete
               : Verdict::kIntact;
  }
  if (now.index == seen_.index && now.size >= seen_.size) {
    seen_.size = now.size;
    return Verdict::kIntact;
  }
  if (FileId::Of(database_) != seen_.database) {
    seen_ = {};  // The database went too, and connections notice that.
    return Verdict::kIntact;
  }
  return now.index == seen_.index ? Verdict::kTruncated : Verdict::kReplaced;
}

void WalIndexWatch::NoteIfNew() {
  const absl::MutexLock lock(&mutex_);
  if (seen_.index != FileId()) return;
  seen_ = LookAtIndex();
  seen_.database = FileId::Of(database_);
}

void WalIndexWatch::Forget() {
  const absl::MutexLock lock(&mutex_);
  seen_ = {};
}

}  // namespace tunerd
