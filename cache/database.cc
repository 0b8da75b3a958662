#include "cache/database.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/file_system.h"

namespace tunerd {
namespace {

// How long to wait for the lock when the work can also be done later.
constexpr absl::Duration kShortLockWait = absl::Milliseconds(200);

constexpr size_t kMaxWarnings = 8;

constexpr char kWriterSettings[] =
    "PRAGMA synchronous = FULL;"
    "PRAGMA secure_delete = OFF;"
    "PRAGMA journal_size_limit = 8388608";

// Whether the disk or another process caused the error, which may then go away.
bool IsOutsideFault(const absl::Status& status) {
  return absl::IsResourceExhausted(status) ||
         absl::IsPermissionDenied(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsUnavailable(status);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> Database::Open(
    const std::string& path, const Cache::Options& options, Migrations steps) {
  if (path.empty() || path.back() == '/') {
    return absl::InvalidArgumentError(
        absl::StrCat("the cache's path \"", path, "\" names no file"));
  }
  const absl::StatusOr<std::string> file = sql::RealPath(path);
  RETURN_IF_ERROR(Annotate(file.status(), path));
  std::unique_ptr<Database> database(
      new Database(path.front() == '/' ? path : *file, *file, options, steps));
  RETURN_IF_ERROR(Annotate(database->Start(), database->path()));
  return database;
}

Database::Database(std::string path, std::string file,
                   const Cache::Options& options, Migrations steps)
    : path_(std::move(path)),
      file_(std::move(file)),
      options_(options),
      steps_(steps),
      readers_({file_, steps, options.lock_timeout, owner()}) {}

// Folds the log into the database, so that the one file holds everything.
// If this fails, the log stays and nothing is lost.
Database::~Database() {
  readers_.CloseIdle();
  if (!writer_ || FileId::Of(file_) != writer_file_) return;
  const absl::StatusOr<FileLock> lock =
      FileLock::ForWriting(file_, kShortLockWait);
  if (lock.ok() && FileId::Of(file_) == writer_file_ &&
      wal_index_.Check() == WalIndexWatch::Verdict::kIntact) {
    writer_->SetBusyTimeout(kShortLockWait);
    writer_->Script("PRAGMA wal_checkpoint(TRUNCATE)").IgnoreError();
  }
  writer_.reset();
}

absl::Status Database::Start() {
  if (IsNetworkFileSystem(file_)) {
    return absl::FailedPreconditionError(
        "this is on a network file system, where SQLite's locks and shared "
        "memory do not work; name a file on a local disk with --db or "
        "TUNERD_DB, and share results between machines with TUNERD_REMOTE");
  }
  // Read before writing, so that nothing is created beside a file that is then
  // refused.
  const Readers::Result read = ReadWithin(
      options_.lock_timeout, [](sql::Connection&) { return absl::OkStatus(); });
  if (!read.status.ok() || !owner()) return read.status;
  RestrictToWriters(LockPath(file_));  // Earlier releases let all read it.

  // An empty write creates or migrates the file. If it fails, the owner learns
  // at once that results will not be stored.
  const bool usable = read.file != FileId();
  absl::Status written = WriteWithin(
      usable ? std::min(kShortLockWait, options_.lock_timeout)
             : options_.lock_timeout,
      [&](sql::Connection& db) {
        return db.Script(absl::StrCat("PRAGMA user_version = ", steps_.size()));
      });
  if (usable && absl::IsDeadlineExceeded(written)) return absl::OkStatus();
  // A file that may not even be created was most likely named by mistake.
  const bool misnamed = !usable && !absl::IsResourceExhausted(written) &&
                        !absl::IsDeadlineExceeded(written) &&
                        !IsReadOnlyFileSystem(file_);
  if (!IsOutsideFault(written) || misnamed) return written;
  SetWriteFault(written);
  return absl::OkStatus();
}

absl::Status Database::RunRead(SqlBody body) {
  return ReadWithin(kShortLockWait, body).status;
}

Readers::Result Database::ReadWithin(absl::Duration timeout, SqlBody body) {
  if (absl::Status index = CheckWalIndex(timeout); !index.ok()) {
    return {std::move(index)};
  }
  Readers::Result result = readers_.Read(body);
  wal_index_.NoteIfNew();
  if (!sql::IsCorruption(result.status)) return result;
  if (!owner()) {
    result.status = absl::DataLossError(absl::StrCat(
        result.status.message(), "; stop the daemons and move the file away"));
    return result;
  }
  {
    const absl::StatusOr<FileLock> lock = LockForWriting(timeout);
    const absl::Status aside =
        lock.ok() ? SetAside(result.file, result.status) : lock.status();
    if (!aside.ok()) {
      result.status = absl::DataLossError(
          absl::StrCat(result.status.message(),
                       ", and it cannot be set aside: ", aside.message()));
      return result;
    }
    // Should this fail, reads find nothing and the next write tries again.
    OpenWriter().IgnoreError();
  }
  return readers_.Read(body);
}

absl::Status Database::CheckWalIndex(absl::Duration timeout) {
  if (options_.access == Cache::Access::kRead ||
      wal_index_.Check() == WalIndexWatch::Verdict::kIntact) {
    return absl::OkStatus();
  }
  // Nothing is created or removed beside a file that is not the cache.
  if (absl::IsFailedPrecondition(InspectFile(file_, steps_).status())) {
    readers_.CloseIdle();
    return absl::OkStatus();
  }
  const absl::StatusOr<FileLock> lock = FileLock::ForWriting(file_, timeout);
  if (absl::IsPermissionDenied(lock.status())) {
    // Nothing can be repaired from here, but the old mapping must go.
    readers_.CloseIdle();
    wal_index_.Forget();
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(lock.status());
  const absl::MutexLock guard(&write_mutex_);
  return RenewWalIndex(timeout);
}

absl::Status Database::RenewWalIndex(absl::Duration timeout) {
  const WalIndexWatch::Verdict verdict = wal_index_.Check();
  if (verdict == WalIndexWatch::Verdict::kIntact) return absl::OkStatus();
  // A process's connections share one mapping, for as long as any is open.
  writer_.reset();
  const bool closed = readers_.WhileAllClosed(timeout, [&] {
    // Other processes then see that it was replaced, and do the same.
    if (verdict != WalIndexWatch::Verdict::kReplaced) {
      unlink(WalIndexPath(file_).c_str());
    }
    wal_index_.Forget();
  });
  if (!closed) {
    return absl::UnavailableError("the -shm file is damaged, and still in use");
  }
  if (verdict != WalIndexWatch::Verdict::kIncomplete) {
    Warn("the -shm file was truncated or deleted, and is rebuilt from the log");
  }
  return absl::OkStatus();
}

absl::Duration Database::LockWait() const {
  const absl::MutexLock lock(&warnings_mutex_);
  return absl::IsDeadlineExceeded(write_fault_)
             ? std::min(kShortLockWait, options_.lock_timeout)
             : options_.lock_timeout;
}

absl::Status Database::RunWrite(SqlBody body) {
  if (options_.access == Cache::Access::kRead) {
    return absl::PermissionDeniedError("the cache was opened for reading only");
  }
  absl::Status status = WriteWithin(LockWait(), body);
  if (IsOutsideFault(status) || absl::IsFailedPrecondition(status)) {
    SetWriteFault(status);
  }
  return status;
}

absl::Status Database::WriteWithin(absl::Duration timeout, SqlBody body) {
  ASSIGN_OR_RETURN(const FileLock lock, LockForWriting(timeout));
  const absl::MutexLock guard(&write_mutex_);
  RETURN_IF_ERROR(RenewWalIndex(timeout));
  absl::Status status = Commit(timeout, body);
  if (absl::IsPermissionDenied(status)) {
    // A process maps the -shm once, and readers may have done so read-only
    // while the disk was full or read-only.
    readers_.CloseIdle();
    status = Commit(timeout, body);
  }
  if (owner() && sql::IsCorruption(status)) {
    RETURN_IF_ERROR(SetAside(FileId::Of(file_), status));
    status = Commit(timeout, body);
  }
  wal_index_.NoteIfNew();
  return status;
}

absl::StatusOr<FileLock> Database::LockForWriting(
    absl::Duration timeout) const {
  if (owner()) {
    const auto folder = std::filesystem::path(file_).parent_path();
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) {
      return sql::SystemError(error.value(),
                              "cannot create " + folder.string());
    }
  }
  return FileLock::ForWriting(file_, timeout);
}

absl::Status Database::Commit(absl::Duration timeout, SqlBody body) {
  // Commits into a file that another daemon has set aside would be lost.
  if (!writer_ || FileId::Of(file_) != writer_file_) {
    writer_.reset();
    ASSIGN_OR_RETURN(writer_, OpenWriter());
    writer_file_ = FileId::Of(file_);
  }
  sql::Connection& db = *writer_;
  db.SetBusyTimeout(timeout);
  const int64_t changes = db.total_changes();
  absl::Status status = db.Transaction([&] {
    // From its page cache, SQLite would go on writing to a ruined file.
    RETURN_IF_ERROR(CheckFileHeader(db, file_, steps_));
    ASSIGN_OR_RETURN(const int64_t version, SchemaVersion(db));
    RETURN_IF_ERROR(CheckSchemaVersion(version, steps_));
    return body(db);
  });
  if (status.ok() && db.total_changes() != changes) SetWriteFault(status);
  if (IsOutsideFault(status) || sql::IsCorruption(status)) writer_.reset();
  return status;
}

absl::StatusOr<sql::Connection> Database::OpenWriter() {
  using enum sql::Connection::Mode;
  ASSIGN_OR_RETURN(const FileContent content, InspectFile(file_, steps_));
  std::optional<FileLock> creating;
  if (owner() && content != FileContent::kCache) {
    ASSIGN_OR_RETURN(FileLock lock,
                     FileLock::ForReplacing(file_, options_.lock_timeout));
    creating.emplace(std::move(lock));
    ASSIGN_OR_RETURN(const std::string aside,
                     ClearLeftovers(file_, options_.clock->Now()));
    if (!aside.empty()) {
      Warn("the file was gone or empty; what was left is in " + aside + "-wal");
    }
  }
  ASSIGN_OR_RETURN(sql::Connection db,
                   sql::Connection::Open(file_, owner() ? kCreate : kWrite));
  db.SetBusyTimeout(options_.lock_timeout);
  RETURN_IF_ERROR(db.Script(kWriterSettings));
  if (owner()) {
    ASSIGN_OR_RETURN(const int64_t version, SchemaVersion(db));
    if (version == 0) RETURN_IF_ERROR(InitializeFile(db));
    RETURN_IF_ERROR(Migrate(db, file_, steps_));
  }
  // SQLite gives the -shm the database's mode.
  RestrictToWriters(WalIndexPath(file_));
  return db;
}

absl::Status Database::SetAside(FileId file, const absl::Status& cause) {
  if (FileId::Of(file_) != file) return absl::OkStatus();  // Already set aside.
  ASSIGN_OR_RETURN(const FileLock lock,
                   FileLock::ForReplacing(file_, options_.lock_timeout));
  ASSIGN_OR_RETURN(const std::string aside,
                   RenameAside(file_, options_.clock->Now()));
  Warn(absl::StrCat("the file was corrupt (", cause.message(),
                    ") and was set aside as ", aside,
                    "; its pins and denials went with it, so set them again"));
  return absl::OkStatus();
}

void Database::SetWriteFault(const absl::Status& fault) {
  const absl::MutexLock lock(&warnings_mutex_);
  write_fault_ = fault;
}

void Database::Warn(absl::string_view warning) {
  std::string line = absl::StrCat(path_, ": ", warning);
  const absl::MutexLock lock(&warnings_mutex_);
  if (std::ranges::find(warnings_, line) != warnings_.end()) return;
  warnings_.push_back(std::move(line));
  if (warnings_.size() > kMaxWarnings) warnings_.pop_front();
}

std::vector<std::string> Database::Warnings() const {
  const absl::MutexLock lock(&warnings_mutex_);
  std::vector<std::string> lines(warnings_.begin(), warnings_.end());
  if (!write_fault_.ok()) {
    lines.push_back(absl::StrCat(
        path_, ": new results cannot be stored: ", write_fault_.message()));
  }
  return lines;
}

}  // namespace tunerd
