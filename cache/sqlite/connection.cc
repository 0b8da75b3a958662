#include "cache/sqlite/connection.h"

#include <sqlite3.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>

#include "absl/strings/cord.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace tunerd::sql {
namespace {

constexpr char kCorruptionMark[] = "tunerd/corruption";

// `which` is SQLITE_FCNTL_FILE_POINTER or SQLITE_FCNTL_JOURNAL_POINTER.
sqlite3_file* OpenFile(sqlite3* db, int which) {
  sqlite3_file* file = nullptr;
  sqlite3_file_control(db, "main", which, static_cast<void*>(&file));
  return file != nullptr && file->pMethods != nullptr ? file : nullptr;
}

// The errno of the last failed call on the database or its log, or 0.
int LastFileError(sqlite3* db) {
  int error = 0;
  for (int which : {SQLITE_FCNTL_FILE_POINTER, SQLITE_FCNTL_JOURNAL_POINTER}) {
    sqlite3_file* file = OpenFile(db, which);
    if (file != nullptr && error == 0) {
      file->pMethods->xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &error);
    }
  }
  return error;
}

// SQLite also reports damage after a read that the disk failed.
absl::Status Damage(sqlite3* db, absl::string_view message) {
  const int error = LastFileError(db);
  return error != 0 ? SystemError(error, "cannot read") : Corruption(message);
}

absl::Status ToStatus(sqlite3* db, int code) {
  if (code == SQLITE_OK || code == SQLITE_DONE) return absl::OkStatus();
  const std::string message = sqlite3_errmsg(db);
  switch (code & 0xff) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return Damage(db, message);
    case SQLITE_FULL:
      return SystemError(ENOSPC, message);
    case SQLITE_READONLY:
    case SQLITE_PERM:
      return absl::PermissionDeniedError(message);
    case SQLITE_BUSY:
    case SQLITE_PROTOCOL:
      return absl::DeadlineExceededError(message + " by another program");
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN: {
      if (code == SQLITE_IOERR_SHMSIZE) return SystemError(ENOSPC, message);
      const int error = code == SQLITE_IOERR_WRITE ? LastFileError(db) : 0;
      return SystemError(error != 0 ? error : sqlite3_system_errno(db),
                         message);
    }
    case SQLITE_TOOBIG:
      return absl::InvalidArgumentError(message);
    default:
      return absl::InternalError(message);
  }
}

struct Binder {
  int operator()(std::nullptr_t) const { return sqlite3_bind_null(to, at); }
  int operator()(int64_t n) const { return sqlite3_bind_int64(to, at, n); }
  int operator()(double x) const { return sqlite3_bind_double(to, at, x); }
  int operator()(const std::string& text) const {
    return sqlite3_bind_text64(to, at, text.data(), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  int operator()(const Blob& blob) const {
    return sqlite3_bind_blob64(to, at, blob.bytes.data(), blob.bytes.size(),
                               SQLITE_STATIC);
  }

  sqlite3_stmt* to;
  int at;
};

const char* UriQuery(Connection::Mode mode) {
  using enum Connection::Mode;
  switch (mode) {
    case kCreate:
      return "?mode=rwc";
    case kWrite:
      return "?mode=rw";
    case kRead:
      return "?mode=ro";
    case kReadWithoutShm:
      return "?mode=ro&readonly_shm=1";
    case kReadUnlocked:
      return "?mode=ro&vfs=unix-none";
    case kReadImmutable:
      return "?mode=ro&immutable=1";
    case kMemory:
      break;
  }
  return "?mode=memory";
}

}  // namespace

absl::Status Corruption(absl::string_view message) {
  absl::Status status = absl::DataLossError(message);
  status.SetPayload(kCorruptionMark, absl::Cord());
  return status;
}

bool IsCorruption(const absl::Status& status) {
  return status.GetPayload(kCorruptionMark).has_value();
}

absl::Status SystemError(int error_number, absl::string_view what) {
  const std::string message =
      absl::StrCat(what, ": ", std::generic_category().message(error_number));
  switch (error_number) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return absl::ResourceExhaustedError(message);
    case EACCES:
    case EPERM:
    case EROFS:
      return absl::PermissionDeniedError(message);
    case ENOENT:
      return absl::NotFoundError(message);
    default:
      return absl::UnavailableError(message);
  }
}

absl::StatusOr<std::string> RealPath(const std::string& path) {
  sqlite3_vfs* vfs = sqlite3_vfs_find(nullptr);
  std::vector<char> real(vfs->mxPathname + 1);
  errno = 0;
  const int code = vfs->xFullPathname(
      vfs, path.c_str(), static_cast<int>(real.size()), real.data());
  if ((code & 0xff) == SQLITE_OK) return std::string(real.data());
  return SystemError(errno == 0 || errno == ENOENT ? ENAMETOOLONG : errno,
                     "cannot follow the path");
}

Rows::Rows(absl::StatusOr<sqlite3_stmt*> statement, Values values)
    : statement_(statement.value_or(nullptr)),
      values_(std::move(values)),
      status_(std::move(statement).status()) {
  for (size_t i = 0; i < values_.size() && status_.ok(); ++i) {
    const Binder binder{statement_, static_cast<int>(i + 1)};
    status_ =
        ToStatus(sqlite3_db_handle(statement_), std::visit(binder, values_[i]));
  }
}

Rows::~Rows() {
  if (statement_ == nullptr) return;
  sqlite3_reset(statement_);
  sqlite3_clear_bindings(statement_);
}

bool Rows::Next() {
  if (!status_.ok()) return false;
  const int code = sqlite3_step(statement_);
  if (code == SQLITE_ROW) return true;
  status_ = ToStatus(sqlite3_db_handle(statement_), code);
  return false;
}

int64_t Rows::Integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

double Rows::Real(int column) const {
  return sqlite3_column_double(statement_, column);
}

absl::string_view Rows::Bytes(int column) const {
  const void* data = sqlite3_column_blob(statement_, column);
  return {static_cast<const char*>(data),
          static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Connection::Closer::operator()(sqlite3* db) const { sqlite3_close_v2(db); }

void Connection::Closer::operator()(sqlite3_stmt* statement) const {
  sqlite3_finalize(statement);
}

absl::StatusOr<Connection> Connection::Open(const std::string& path,
                                            Mode mode) {
  const std::string uri = absl::StrCat(
      // With "//" and no path, the query would be read as a host.
      path.empty() ? "file:" : "file://",
      absl::StrReplaceAll(path, {{"%", "%25"}, {"?", "%3f"}, {"#", "%23"}}),
      UriQuery(mode));
  constexpr int kFlags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE |
                         SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
  sqlite3* db = nullptr;
  const int code = sqlite3_open_v2(uri.c_str(), &db, kFlags, nullptr);
  Connection connection(db);
  if (code != SQLITE_OK) {
    const int error = sqlite3_system_errno(db);
    return error != 0 ? SystemError(error, "cannot open") : ToStatus(db, code);
  }
  sqlite3_extended_result_codes(db, 1);
  sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  int persist = 1;
  sqlite3_file_control(db, "main", SQLITE_FCNTL_PERSIST_WAL, &persist);
  if (mode == Mode::kReadUnlocked) {
    // This is how SQLite is told to do without the -shm. No lock is taken.
    RETURN_IF_ERROR(connection.Script("PRAGMA locking_mode = EXCLUSIVE"));
  }
  return connection;
}

void Connection::SetBusyTimeout(absl::Duration timeout) {
  const int64_t ms =
      std::clamp<int64_t>(absl::ToInt64Milliseconds(timeout), 0, INT_MAX);
  sqlite3_busy_timeout(db_.get(), static_cast<int>(ms));
}

absl::StatusOr<sqlite3_stmt*> Connection::Prepare(absl::string_view sql) {
  if (const auto it = statements_.find(sql); it != statements_.end()) {
    return it->second.get();
  }
  sqlite3_stmt* statement = nullptr;
  RETURN_IF_ERROR(ToStatus(
      db_.get(),
      sqlite3_prepare_v3(db_.get(), sql.data(), static_cast<int>(sql.size()),
                         SQLITE_PREPARE_PERSISTENT, &statement, nullptr)));
  statements_[sql].reset(statement);
  return statement;
}

Rows Connection::Query(absl::string_view sql, Values values) {
  return {Prepare(sql), std::move(values)};
}

absl::Status Connection::Run(absl::string_view sql, Values values) {
  Rows rows = Query(sql, std::move(values));
  while (rows.Next()) {
  }
  return rows.status();
}

absl::StatusOr<int64_t> Connection::Integer(absl::string_view sql,
                                            Values values) {
  Rows rows = Query(sql, std::move(values));
  if (rows.Next()) return rows.Integer(0);
  RETURN_IF_ERROR(rows.status());
  return absl::NotFoundError(absl::StrCat("no row from ", sql));
}

absl::Status Connection::Script(const std::string& sql) {
  return ToStatus(db_.get(), sqlite3_exec(db_.get(), sql.c_str(), nullptr,
                                          nullptr, nullptr));
}

absl::Status Connection::Enclose(absl::string_view begin,
                                 absl::FunctionRef<absl::Status()> body) {
  RETURN_IF_ERROR(Run(begin));
  absl::Status status = body();
  if (status.ok()) status = Run("COMMIT");
  // Some errors have rolled back already.
  if (sqlite3_get_autocommit(db_.get()) == 0) status.Update(Run("ROLLBACK"));
  return status;
}

absl::Status Connection::Snapshot(absl::FunctionRef<absl::Status()> body) {
  return Enclose("BEGIN", body);
}

absl::Status Connection::Transaction(absl::FunctionRef<absl::Status()> body) {
  // A deferred transaction could fail halfway, on its first write.
  return Enclose("BEGIN IMMEDIATE", body);
}

int64_t Connection::changes() const { return sqlite3_changes64(db_.get()); }

int64_t Connection::total_changes() const {
  return sqlite3_total_changes64(db_.get());
}

absl::StatusOr<std::string> Connection::Head(int bytes) {
  std::string head(bytes, '\0');
  sqlite3_file* file = OpenFile(db_.get(), SQLITE_FCNTL_FILE_POINTER);
  if (file == nullptr) return head;
  const int code = file->pMethods->xRead(file, head.data(), bytes, 0);
  if (code == SQLITE_OK || code == SQLITE_IOERR_SHORT_READ) return head;
  return SystemError(LastFileError(db_.get()), "cannot read");
}

absl::Status Connection::CheckPages() {
  Rows rows = Query("PRAGMA integrity_check(1)");
  if (!rows.Next() || rows.Bytes(0) == "ok") return rows.status();
  // The finding is the last line, below one that names the database.
  const absl::string_view text = rows.Bytes(0);
  return Damage(db_.get(), text.substr(text.rfind('\n') + 1));
}

absl::Status Connection::CopyTo(Connection& destination) {
  sqlite3* to = destination.db_.get();
  sqlite3_backup* backup = sqlite3_backup_init(to, "main", db_.get(), "main");
  if (backup == nullptr) return ToStatus(to, sqlite3_extended_errcode(to));
  const int code = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  return ToStatus(to, code);
}

}  // namespace tunerd::sql
