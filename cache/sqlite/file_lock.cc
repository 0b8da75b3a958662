#include "cache/sqlite/file_lock.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <tuple>

#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/status.h"
#include "cache/sqlite/connection.h"

namespace tunerd {
namespace {

// Each lock is one byte of the file. All releases must agree on these.
enum LockByte { kWriteByte = 0, kTurnstileByte = 1, kNamesByte = 2 };

constexpr int kLockFileFlags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

mode_t ModeForWriters(mode_t mode) {
  const mode_t write = mode & 0222;
  return S_IRUSR | write | (write << 1);
}

bool SetLock(const UniqueFd& fd, int16_t type, off_t start, off_t length) {
  struct flock range = {
      .l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
  return fcntl(fd.get(), F_OFD_SETLK, &range) == 0;
}

// Polls, because the kernel has no wait with a deadline.
absl::Status AwaitLock(const UniqueFd& fd, int16_t type, LockByte byte,
                       absl::Time deadline, const std::string& database) {
  while (!SetLock(fd, type, byte, 1)) {
    if (errno != EAGAIN && errno != EACCES) {
      return sql::SystemError(errno, "cannot lock");
    }
    if (Clock::Steady().Now() >= deadline) {
      return absl::DeadlineExceededError(absl::StrCat(
          "another process has held the lock ", LockPath(database),
          " for too long; if it is stopped, let it go on or end it"));
    }
    absl::SleepFor(absl::Milliseconds(1));
  }
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> OpenOrCreateLockFile(const std::string& database) {
  const std::string path = LockPath(database);
  UniqueFd fd(
      open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | kLockFileFlags, 0600));
  if (!fd.valid() && errno == EEXIST) {
    fd.Reset(open(path.c_str(), O_RDWR | kLockFileFlags));
  } else if (struct stat of; fd.valid() && stat(database.c_str(), &of) == 0) {
    // A lock file that root's tool creates must not shut the daemon out.
    std::ignore = fchown(fd.get(), of.st_uid, of.st_gid);
    fchmod(fd.get(), ModeForWriters(of.st_mode));
  }
  if (fd.valid()) return fd;
  const int error = errno;
  return sql::SystemError(error, "cannot write to " + path);
}

}  // namespace

std::string LockPath(const std::string& database) {
  return database + ".tunerd-lock";
}

void RestrictToWriters(const std::string& path) {
  struct stat info = {};
  if (lstat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) &&
      (info.st_mode & 0777) != ModeForWriters(info.st_mode)) {
    chmod(path.c_str(), ModeForWriters(info.st_mode));
  }
}

absl::StatusOr<FileLock> FileLock::ForWriting(const std::string& database,
                                              absl::Duration timeout) {
  const absl::Time deadline = Clock::Steady().Now() + timeout;
  ASSIGN_OR_RETURN(UniqueFd fd, OpenOrCreateLockFile(database));
  FileLock lock(std::move(fd));
  // The next writer in line holds the turnstile lock. Without it, a process
  // that writes continuously would always retake the lock before a polling one.
  for (const LockByte byte : {kTurnstileByte, kWriteByte}) {
    RETURN_IF_ERROR(AwaitLock(lock.fd_, F_WRLCK, byte, deadline, database));
  }
  SetLock(lock.fd_, F_UNLCK, kTurnstileByte, 1);
  return lock;
}

absl::StatusOr<FileLock> FileLock::ForOpening(const std::string& database,
                                              absl::Duration timeout) {
  FileLock lock(
      UniqueFd(open(LockPath(database).c_str(), O_RDONLY | kLockFileFlags)));
  if (lock.fd_.valid()) {
    RETURN_IF_ERROR(AwaitLock(lock.fd_, F_RDLCK, kNamesByte,
                              Clock::Steady().Now() + timeout, database));
  }
  return lock;
}

absl::StatusOr<FileLock> FileLock::ForReplacing(const std::string& database,
                                                absl::Duration timeout) {
  ASSIGN_OR_RETURN(UniqueFd fd, OpenOrCreateLockFile(database));
  FileLock lock(std::move(fd));
  RETURN_IF_ERROR(AwaitLock(lock.fd_, F_WRLCK, kNamesByte,
                            Clock::Steady().Now() + timeout, database));
  return lock;
}

// Closing alone would leave the lock to a child that has not yet called exec.
FileLock::~FileLock() {
  if (fd_.valid()) SetLock(fd_, F_UNLCK, 0, 0);
}

}  // namespace tunerd
