#include "cache/readers.h"

#include <utility>

#include "base/status.h"
#include "cache/sqlite/file_lock.h"
#include "cache/wal_index.h"

namespace tunerd {
namespace {

using OpenMode = sql::Connection::Mode;

// Together these bound the pool's memory. A page cache needs to hold only the
// upper levels of the trees: the kernel has the rest.
constexpr size_t kMaxIdleReaders = 8;
constexpr char kReaderSettings[] = "PRAGMA cache_size = -1024";

constexpr int kMaxUnlockedReads = 100;

}  // namespace

Readers::Result Readers::Read(SqlBody body) {
  const auto count = [this](int change) {
    const absl::MutexLock lock(&mutex_);
    reading_ += change;
  };
  count(1);
  std::optional<Reader> idle = TakeIdle();
  Result result = !idle && IsShutOutOfWalIndex(options_.path)
                      ? ReadWithoutLocks(body)
                      : ReadOn(std::move(idle), body);
  count(-1);
  return result;
}

// Writers do not know of this reader, so a read counts only if no checkpoint
// came between its start and its end. Until then even an error means nothing.
Readers::Result Readers::ReadWithoutLocks(SqlBody body) {
  for (int attempt = 0; attempt < kMaxUnlockedReads; ++attempt) {
    const std::string stamp = CheckpointStamp(options_.path);
    Result result = ReadOn(std::nullopt, body);
    if (CheckpointStamp(options_.path) == stamp) return result;
  }
  return {
      absl::AbortedError("the file keeps changing while it is read; try again, "
                         "or ask the daemon")};
}

Readers::Result Readers::ReadOn(std::optional<Reader> idle, SqlBody body) {
  for (;;) {
    std::optional<Reader> reader = std::exchange(idle, std::nullopt);
    if (!reader) {
      FileId file;
      absl::StatusOr<Reader> opened = Open(file);
      if (!opened.ok()) return {opened.status(), file};
      reader.emplace(*std::move(opened));
    }
    sql::Connection& db = reader->db;
    Result result = {.file = reader->file};
    result.status = db.Snapshot([&] {
      // A newer daemon may have migrated the file since.
      ASSIGN_OR_RETURN(const int64_t version, SchemaVersion(db));
      RETURN_IF_ERROR(CheckSchemaVersion(version, options_.steps));
      return body(db);
    });
    if (reader->mode == OpenMode::kReadImmutable && !IsCurrent(*reader)) {
      continue;  // A writer may have changed pages during the read.
    }
    if (result.status.ok() && reader->mode != OpenMode::kMemory &&
        reader->mode != OpenMode::kReadUnlocked) {
      KeepIdle(*std::move(reader));
    }
    return result;
  }
}

void Readers::CloseIdle() {
  std::vector<Reader> closing;
  const absl::MutexLock lock(&mutex_);
  closing.swap(idle_);
}

bool Readers::WhileAllClosed(absl::Duration timeout,
                             absl::FunctionRef<void()> body) {
  const auto quiet = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return reading_ == 0;
  };
  const absl::MutexLock lock(&mutex_);
  if (!mutex_.AwaitWithTimeout(absl::Condition(&quiet), timeout)) return false;
  idle_.clear();
  body();
  return true;
}

bool Readers::IsCurrent(const Reader& reader) const {
  return FileId::Of(options_.path) == reader.file &&
         (reader.mode != OpenMode::kReadImmutable ||
          !HasWalFile(options_.path));
}

std::optional<Readers::Reader> Readers::TakeIdle() {
  std::optional<Reader> reader;
  {
    const absl::MutexLock lock(&mutex_);
    if (idle_.empty()) return std::nullopt;
    reader.emplace(std::move(idle_.back()));
    idle_.pop_back();
  }
  if (IsCurrent(*reader)) return reader;
  CloseIdle();
  return std::nullopt;
}

void Readers::KeepIdle(Reader reader) {
  const absl::MutexLock lock(&mutex_);
  if (idle_.size() < kMaxIdleReaders) idle_.push_back(std::move(reader));
}

absl::StatusOr<Readers::Reader> Readers::Open(FileId& file) const {
  const std::string& path = options_.path;
  ASSIGN_OR_RETURN(const FileLock lock,
                   FileLock::ForOpening(path, options_.timeout));
  file = FileId::Of(path);
  ASSIGN_OR_RETURN(const FileContent content,
                   InspectFile(path, options_.steps));
  if (content == FileContent::kCache) {
    ASSIGN_OR_RETURN(Reader reader, OpenFile(file));
    ASSIGN_OR_RETURN(const int64_t version, SchemaVersion(reader.db));
    if (!options_.owner || version >= std::ssize(options_.steps)) return reader;
  } else if (!options_.owner) {
    return content == FileContent::kMissing
               ? absl::NotFoundError("there is no such file")
               : absl::FailedPreconditionError(
                     "this is an empty file, not tunerd's cache");
  }
  ASSIGN_OR_RETURN(Reader empty, Connect(OpenMode::kMemory, FileId()));
  RETURN_IF_ERROR(Migrate(empty.db, path, options_.steps));
  return empty;
}

absl::StatusOr<Readers::Reader> Readers::OpenFile(FileId file) const {
  if (IsShutOutOfWalIndex(options_.path) && HasWalFile(options_.path)) {
    return Connect(OpenMode::kReadUnlocked, file);
  }
  // A tool leaves no -wal behind: the daemon's user might not get to write it.
  if (options_.owner || HasWalFile(options_.path)) {
    absl::StatusOr<Reader> reader = Connect(OpenMode::kRead, file);
    if (reader.ok() || sql::IsCorruption(reader.status()) ||
        absl::IsDeadlineExceeded(reader.status())) {
      return reader;
    }
  }
  // The disk is full or read-only, or the database was copied alone.
  return Connect(HasWalFile(options_.path) ? OpenMode::kReadWithoutShm
                                           : OpenMode::kReadImmutable,
                 file);
}

absl::StatusOr<Readers::Reader> Readers::Connect(OpenMode mode,
                                                 FileId file) const {
  ASSIGN_OR_RETURN(sql::Connection db,
                   sql::Connection::Open(options_.path, mode));
  db.SetBusyTimeout(options_.timeout);
  // This reads the schema, and so opens the -wal and -shm.
  RETURN_IF_ERROR(db.Script(kReaderSettings));
  if (mode == OpenMode::kRead && options_.owner) {
    RestrictToWriters(WalIndexPath(options_.path));
  }
  return Reader{std::move(db), mode, file};
}

}  // namespace tunerd
