// Where tunerd's sockets, caches and programs are. TUNERD_SOCKET is one of a
// client's settings, and is not read here.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace tunerd {

// /run/tunerd. Tests move it, /var/lib/tunerd, and the user's fallback folders
// in /tmp and /var/tmp under TUNERD_SYSTEM_ROOT.
std::string SystemRuntimeDir();
std::string SystemSocket(const std::string& uuid);
std::string SystemDb();

// The user's folder for sockets and logs, created if need be: local, mode 0700,
// one for each Slurm job. PermissionDenied if someone else could write there.
absl::StatusOr<std::string> UserRuntimeDir();
// `device` is a UUID or "replay:FILE".
absl::StatusOr<std::string> UserSocket(const std::string& device);

// The absolute FILE of the device "replay:FILE"; empty for any other device.
std::string ReplayFile(const std::string& device);

struct UserDbChoice {
  std::string path;    // Its folder may not exist yet.
  std::string notice;  // For the user, if the usual place would not do.
};
// Under XDG_CACHE_HOME or ~/.cache, or on a local disk if that is not one.
absl::StatusOr<UserDbChoice> UserDb();

// The cache that TUNERD_DB names. Empty if it names none.
std::string DbFromEnvironment();
// The cache of the user's own daemons: that one, or else UserDb().
absl::StatusOr<UserDbChoice> OwnDb();

// The shared tier that TUNERD_REMOTE names. Empty if it names none.
std::string RemoteFromEnvironment();

std::string AdminSocket(const std::string& socket);

// The file that exists while the daemon on `socket` is drained.
std::string DrainMarker(const std::string& socket);

// One of tunerd's programs: beside the running program or in the bin/ beside
// the running library's folder, else on PATH.
absl::StatusOr<std::string> FindProgram(const std::string& name);

}  // namespace tunerd
