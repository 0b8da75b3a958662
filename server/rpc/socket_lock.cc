#include "server/rpc/socket_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/status.h"
#include "host/paths.h"
#include "host/user_daemon.h"

namespace tunerd {
namespace {

// A daemon that is stopping holds the lock a little longer than it listens.
constexpr absl::Duration kHandoverTimeout = absl::Seconds(2);

}  // namespace

absl::StatusOr<SocketLock> SocketLock::Take(const std::string& socket) {
  const size_t max_size =
      sizeof(sockaddr_un::sun_path) - 1 - AdminSocket("").size();
  if (socket.size() > max_size) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the socket's path is too long: ", socket, " has ", socket.size(),
        " bytes, and ", max_size, " fit; choose another with --socket"));
  }
  for (const std::string& path : {socket, AdminSocket(socket)}) {
    struct stat file {};
    if (lstat(path.c_str(), &file) == 0 && !S_ISSOCK(file.st_mode)) {
      return absl::InvalidArgumentError(absl::StrCat(
          path, " exists and is no socket; choose another with --socket"));
    }
  }

  SocketLock lock(socket);
  const absl::Time deadline = Clock::Steady().Now() + kHandoverTimeout;
  while (!IsListening(socket) && Clock::Steady().Now() < deadline) {
    ASSIGN_OR_RETURN(const bool locked, lock.TryLock());
    if (locked) return lock;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return absl::AlreadyExistsError(
      absl::StrCat("another daemon already serves ", socket,
                   "; stop it, or choose another with --socket"));
}

absl::Status SocketLock::Renew() {
  ASSIGN_OR_RETURN(const bool locked, TryLock());
  return locked
             ? absl::OkStatus()
             : absl::AlreadyExistsError("another daemon has taken its place");
}

absl::StatusOr<bool> SocketLock::TryLock() {
  // Never removed, or two daemons could each lock a file of this name.
  const std::string path = socket_ + ".lock";
  if (fd_.valid() && FileId::Of(path) == file_) return true;
  UniqueFd fd(
      open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!fd.valid()) return absl::ErrnoToStatus(errno, "cannot open " + path);
  if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) return false;
    return absl::ErrnoToStatus(errno, "cannot lock " + path);
  }
  fd_ = std::move(fd);
  file_ = FileId::Of(path);
  return true;
}

}  // namespace tunerd
