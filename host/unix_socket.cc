#include "host/unix_socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace tunerd {
namespace {

static_assert(kMaxSocketPath + 1 == sizeof(sockaddr_un::sun_path));

absl::Status ConnectError(int error, const std::string& path) {
  switch (error) {
    case ENOENT:
    case ENOTDIR:
      return absl::NotFoundError("no such socket");
    case ECONNREFUSED:
      if (struct stat info = {};
          stat(path.c_str(), &info) == 0 && !S_ISSOCK(info.st_mode)) {
        return absl::InvalidArgumentError("it is not a socket");
      }
      return absl::NotFoundError("nobody is listening on it");
    case EACCES:
    case EPERM:
      return absl::PermissionDeniedError("permission denied");
    case EAGAIN:
      return absl::ResourceExhaustedError(
          "too many connections wait for it to answer");
    default:
      return absl::InternalError(
          absl::ErrnoToStatus(error, "connect").message());
  }
}

}  // namespace

absl::StatusOr<UniqueFd> ConnectUnix(const std::string& path) {
  if (path.empty() || path.size() > kMaxSocketPath ||
      absl::StrContains(path, '\0')) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a socket's path must have 1 to ", kMaxSocketPath, " characters"));
  }
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, path.size());
  if (!fd.valid() || connect(fd.get(), reinterpret_cast<sockaddr*>(&address),
                             sizeof address) != 0) {
    return ConnectError(errno, path);
  }
  return fd;
}

}  // namespace tunerd
