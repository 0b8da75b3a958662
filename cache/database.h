#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "base/status.h"
#include "cache/cache.h"
#include "cache/files.h"
#include "cache/readers.h"
#include "cache/sqlite/file_lock.h"
#include "cache/tables/schema.h"
#include "cache/wal_index.h"

namespace tunerd {

// Runs transactions on the cache's file, also when the file is corrupted,
// deleted or replaced meanwhile. It knows nothing of the tables. Thread-safe;
// errors begin with the path.
class Database {
 public:
  // `steps` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Database>> Open(
      const std::string& path, const Cache::Options& options, Migrations steps);

  ~Database();

  const std::string& path() const { return path_; }

  // `body` takes a sql::Connection& and returns a Status or a StatusOr, which
  // these return. It runs again if the file was set aside during the
  // transaction.
  template <typename Body>
  auto Read(const Body& body) {
    return Call(&Database::RunRead, body);
  }
  template <typename Body>
  auto Write(const Body& body) {
    return Call(&Database::RunWrite, body);
  }

  // Only the last few distinct warnings are kept.
  void Warn(absl::string_view warning);
  std::vector<std::string> Warnings() const;

 private:
  Database(std::string path, std::string file, const Cache::Options& options,
           Migrations steps);

  template <typename Body,
            typename Result = std::invoke_result_t<Body, sql::Connection&>>
  Result Call(absl::Status (Database::*run)(SqlBody), const Body& body) {
    if constexpr (std::is_same_v<Result, absl::Status>) {
      return Annotate((this->*run)(body), path_);
    } else {
      Result result;
      RETURN_IF_ERROR(Call(run, [&](sql::Connection& db) -> absl::Status {
        result = body(db);
        return result.status();
      }));
      return result;
    }
  }

  bool owner() const { return options_.access == Cache::Access::kOwn; }

  absl::Status Start();
  absl::Status RunRead(SqlBody body);
  Readers::Result ReadWithin(absl::Duration timeout, SqlBody body);
  absl::Status CheckWalIndex(absl::Duration timeout);
  // How long to wait for the write lock: only briefly after a timeout, until a
  // write succeeds.
  absl::Duration LockWait() const;
  absl::Status RunWrite(SqlBody body);
  absl::Status WriteWithin(absl::Duration timeout, SqlBody body);
  absl::StatusOr<FileLock> LockForWriting(absl::Duration timeout) const;
  void SetWriteFault(const absl::Status& fault);

  // The caller of these also holds the write lock.
  absl::Status Commit(absl::Duration timeout, SqlBody body)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_);
  // If the -shm is damaged, closes all connections so that the next builds a
  // new one.
  absl::Status RenewWalIndex(absl::Duration timeout)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_);
  absl::StatusOr<sql::Connection> OpenWriter();
  absl::Status SetAside(FileId file, const absl::Status& cause);

  const std::string path_;  // As the owner knows it.
  const std::string file_;  // With symbolic links followed.
  const Cache::Options options_;
  const Migrations steps_;
  Readers readers_;
  WalIndexWatch wal_index_{file_};

  absl::Mutex write_mutex_;  // Taken after the write lock.
  std::optional<sql::Connection> writer_ ABSL_GUARDED_BY(write_mutex_);
  FileId writer_file_ ABSL_GUARDED_BY(write_mutex_);

  mutable absl::Mutex warnings_mutex_;
  std::deque<std::string> warnings_ ABSL_GUARDED_BY(warnings_mutex_);
  absl::Status write_fault_ ABSL_GUARDED_BY(warnings_mutex_);
};

}  // namespace tunerd
