#include "cache/files.h"

#include <arpa/inet.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "absl/time/clock.h"
#include "base/status.h"
#include "cache/sqlite/file_lock.h"

namespace tunerd {
namespace {

// From SQLite's file format.
constexpr int kHeaderBytes = 100;
constexpr char kSqliteMagic[] = "SQLite format 3";
constexpr int kUserVersionOffset = 60;
constexpr int kApplicationIdOffset = 68;
constexpr int kWalHeaderBytes = 32;

// Writes that are further apart than this give a file different times.
constexpr absl::Duration kFileTimeTick = absl::Milliseconds(20);

// The database is renamed first. After a crash halfway, ClearLeftovers deals
// with the other files.
constexpr std::array kFileSuffixes = {"", "-wal", "-shm", "-journal"};

int32_t HeaderField(const std::string& header, int offset) {
  uint32_t big_endian = 0;
  std::memcpy(&big_endian, header.data() + offset, sizeof(big_endian));
  return static_cast<int32_t>(ntohl(big_endian));
}

bool FileExists(const std::string& path) {
  return FileId::Of(path) != FileId();
}

absl::Status NotACache(absl::string_view what) {
  return absl::FailedPreconditionError(
      absl::StrCat("this is ", what,
                   ", not tunerd's cache; name another file with --db or "
                   "TUNERD_DB"));
}

}  // namespace

FileId FileId::Of(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return {};
  return {info.st_dev, info.st_ino};
}

absl::Status CheckFileHeader(sql::Connection& db, const std::string& path,
                             Migrations steps) {
  ASSIGN_OR_RETURN(const std::string header, db.Head(kHeaderBytes));
  const bool marked =
      HeaderField(header, kApplicationIdOffset) == kApplicationId;
  if (std::memcmp(header.data(), kSqliteMagic, sizeof(kSqliteMagic)) != 0) {
    // The lock file is never created beside a foreign file. So if it exists,
    // this is a corrupt cache and not a file that was named by mistake.
    return marked || FileExists(LockPath(path))
               ? sql::Corruption("the file's header is destroyed")
               : NotACache("some other kind of file");
  }
  if (!marked) return NotACache("another program's database");
  // The log may hold a later version than the header, never an earlier one.
  const int32_t version = HeaderField(header, kUserVersionOffset);
  return version > std::ssize(steps) ? CheckSchemaVersion(version, steps)
                                     : absl::OkStatus();
}

absl::StatusOr<FileContent> InspectFile(const std::string& path,
                                        Migrations steps) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) {
    if (errno == ENOENT) return FileContent::kMissing;
    return sql::SystemError(errno, "cannot open");
  }
  if (S_ISDIR(info.st_mode)) return NotACache("a folder");
  if (!S_ISREG(info.st_mode)) return NotACache("a device, pipe or socket");
  if (info.st_size == 0) return FileContent::kEmpty;
  ASSIGN_OR_RETURN(sql::Connection db,
                   sql::Connection::Open(path, sql::Connection::Mode::kRead));
  RETURN_IF_ERROR(CheckFileHeader(db, path, steps));
  return FileContent::kCache;
}

bool HasWalFile(const std::string& path) { return FileExists(path + "-wal"); }

std::string CheckpointStamp(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return "";
  const absl::Time modified = absl::TimeFromTimespec(info.st_mtim);
  absl::SleepFor(
      std::min(modified + kFileTimeTick - absl::Now(), kFileTimeTick));
  // The log holds no locks that closing it could drop.
  std::string header(kWalHeaderBytes, '\0');
  std::ifstream(path + "-wal", std::ios::binary)
      .read(header.data(), kWalHeaderBytes);
  return absl::StrCat(info.st_ino, " ", absl::ToUnixNanos(modified), " ",
                      header);
}

absl::StatusOr<std::string> RenameAside(const std::string& path,
                                        absl::Time now) {
  const std::string stem = absl::StrCat(
      path, ".corrupt-",
      absl::FormatTime("%Y%m%dT%H%M%SZ", now, absl::UTCTimeZone()));
  std::string aside = stem;
  const auto taken = [&](const char* end) { return FileExists(aside + end); };
  for (int n = 2; std::ranges::any_of(kFileSuffixes, taken); ++n) {
    aside = absl::StrCat(stem, ".", n);
  }
  for (const char* suffix : kFileSuffixes) {
    const std::string from = path + suffix;
    const std::string to = aside + suffix;
    if (std::rename(from.c_str(), to.c_str()) != 0 && errno != ENOENT) {
      return sql::SystemError(errno, "cannot rename");
    }
  }
  return aside;
}

absl::StatusOr<std::string> ClearLeftovers(const std::string& path,
                                           absl::Time now) {
  const std::string wal = path + "-wal";
  if (struct stat info; stat(wal.c_str(), &info) == 0 && info.st_size > 0) {
    return RenameAside(path, now);
  }
  for (const std::string& leftover : {wal, path + "-shm"}) {
    if (FileExists(leftover) && unlink(leftover.c_str()) != 0) {
      return sql::SystemError(errno, "cannot remove an old -wal or -shm file");
    }
  }
  return "";
}

}  // namespace tunerd
