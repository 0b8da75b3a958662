// A thin layer over SQLite: owned handles, bound values and absl::Status.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

struct sqlite3;
struct sqlite3_stmt;

namespace tunerd::sql {

struct Blob {
  std::string bytes;
};
using Value = std::variant<std::nullptr_t, int64_t, double, std::string, Blob>;
using Values = std::vector<Value>;  // For ?1, ?2 and so on.

// A DataLoss that says the file itself is damaged, not just one value in it.
// Annotate takes the mark off.
absl::Status Corruption(absl::string_view message);
bool IsCorruption(const absl::Status& status);

// ResourceExhausted for a lack of space, PermissionDenied for a lack of rights
// or a read-only disk, NotFound, or else Unavailable.
absl::Status SystemError(int error_number, absl::string_view what);

// The absolute path that SQLite would open, with symbolic links followed.
absl::StatusOr<std::string> RealPath(const std::string& path);

// The result of a query. After the loop over Next(), check status().
class Rows {
 public:
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;
  ~Rows();

  bool Next();
  const absl::Status& status() const { return status_; }

  int64_t Integer(int column) const;
  double Real(int column) const;
  // Of a text or a blob. Valid until Next().
  absl::string_view Bytes(int column) const;

 private:
  friend class Connection;
  Rows(absl::StatusOr<sqlite3_stmt*> statement, Values values);

  sqlite3_stmt* const statement_;
  const Values values_;  // SQLite points into these.
  absl::Status status_;
};

// For one thread at a time. Closing it never checkpoints, and leaves the -wal
// and -shm files in place: whoever cannot create them needs them to read.
class Connection {
 public:
  enum class Mode {
    kCreate,
    kWrite,
    kRead,
    // Without writing the -shm file, which must exist.
    kReadWithoutShm,
    // With an index of the -wal file in private memory, and without locks:
    // blind to later commits, and right only until the next checkpoint.
    kReadUnlocked,
    // Without locks and blind to the -wal file: right only while there is none.
    kReadImmutable,
    // A private database in memory; the path is ignored.
    kMemory,
  };

  // `path` is absolute. Takes no lock and creates no -wal or -shm file before
  // the first statement.
  static absl::StatusOr<Connection> Open(const std::string& path, Mode mode);

  // How long a statement waits for SQLite's own locks.
  void SetBusyTimeout(absl::Duration timeout);

  // Statements are prepared once and kept, so `sql` comes from a small set. One
  // text has one Rows at a time.
  Rows Query(absl::string_view sql, Values values = {});
  absl::Status Run(absl::string_view sql, Values values = {});
  // The first column of the first row; NotFound if there is none.
  absl::StatusOr<int64_t> Integer(absl::string_view sql, Values values = {});

  // Runs several statements, and keeps none.
  absl::Status Script(const std::string& sql);

  // Runs `body` on one snapshot.
  absl::Status Snapshot(absl::FunctionRef<absl::Status()> body);
  // Commits what `body` does, or rolls it back if anything fails.
  absl::Status Transaction(absl::FunctionRef<absl::Status()> body);

  // Rows changed by the last statement, and since the connection was opened.
  int64_t changes() const;
  int64_t total_changes() const;

  // The file's first bytes, padded with zeros. They come through SQLite's own
  // descriptor, because closing any other would drop the process's locks.
  absl::StatusOr<std::string> Head(int bytes);

  // Reads every page. Corruption names the first fault.
  absl::Status CheckPages();

  // Copies the database, with what its -wal holds, over `destination`'s.
  absl::Status CopyTo(Connection& destination);

 private:
  struct Closer {
    void operator()(sqlite3* db) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  explicit Connection(sqlite3* db) : db_(db) {}

  absl::StatusOr<sqlite3_stmt*> Prepare(absl::string_view sql);
  absl::Status Enclose(absl::string_view begin,
                       absl::FunctionRef<absl::Status()> body);

  std::unique_ptr<sqlite3, Closer> db_;
  absl::flat_hash_map<std::string, std::unique_ptr<sqlite3_stmt, Closer>>
      statements_;
};

}  // namespace tunerd::sql
