#include "host/paths.h"

#include <dlfcn.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/file_system.h"
#include "base/status.h"
#include "host/environment.h"
#include "host/files.h"
#include "host/unix_socket.h"

namespace tunerd {
namespace {

// The longest name that the runtime folder must have room for.
constexpr absl::string_view kLongestSocketName =
    "/GPU-00000000-0000-0000-0000-000000000000.sock.admin";

std::string UnderRoot(absl::string_view path) {
  return absl::StrCat(EnvironmentValue("TUNERD_SYSTEM_ROOT"), path);
}

// FNV-1a. Unlike std::hash and absl::Hash, it is the same in every build.
std::string StableHash(absl::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) {
    hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  }
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

bool IsPlainName(absl::string_view text) {
  for (const char c : text) {
    if (!absl::ascii_isalnum(c) && c != '-') return false;
  }
  return !text.empty();
}

// Each Slurm job gets its own folder. Its daemons are killed with the job and
// see only its GPUs, so other jobs must not use them.
std::string JobSuffix() {
  const std::string job = EnvironmentValue("SLURM_JOB_ID");
  if (job.empty()) return "";
  return absl::StrCat("-job", IsPlainName(job) ? job : StableHash(job));
}

// sudo and batch jobs inherit an XDG_RUNTIME_DIR that is not theirs, or gone.
bool IsOwnLocalFolder(const std::string& path) {
  struct stat info = {};
  return absl::StartsWith(path, "/") && stat(path.c_str(), &info) == 0 &&
         S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
         access(path.c_str(), W_OK) == 0 && !IsNetworkFileSystem(path);
}

// Anyone can create a name in /tmp, so what is there already is not trusted.
absl::Status MakePrivateFolder(const std::string& path) {
  std::error_code ignored;  // mkdir reports it.
  std::filesystem::create_directories(ParentFolder(path), ignored);
  struct stat info = {};
  if ((mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
      lstat(path.c_str(), &info) != 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot create ", path));
  }
  if (!S_ISDIR(info.st_mode) || info.st_uid != geteuid() ||
      (info.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return absl::PermissionDeniedError(absl::StrCat(
        path, " is not a folder that only you can write to; remove it"));
  }
  if ((info.st_mode & ALLPERMS) != S_IRWXU &&
      chmod(path.c_str(), S_IRWXU) != 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot protect ", path));
  }
  return absl::OkStatus();
}

std::string HomeFolder() {
  std::string home = EnvironmentValue("HOME");
  if (absl::StartsWith(home, "/")) return home;
  passwd entry = {};
  passwd* found = nullptr;
  std::array<char, 16384> text = {};
  getpwuid_r(geteuid(), &entry, text.data(), text.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

// Empty if the user has no home.
std::string UsualCacheFolder() {
  const std::string cache = EnvironmentValue("XDG_CACHE_HOME");
  if (absl::StartsWith(cache, "/")) return cache + "/tunerd";
  const std::string home = HomeFolder();
  return home.empty() ? "" : home + "/.cache/tunerd";
}

// Why the cache cannot be kept in `folder`; empty if it can.
std::string ObjectionToCacheFolder(const std::string& folder) {
  if (folder.empty()) return "you have no home folder";
  if (IsNetworkFileSystem(folder)) {
    return folder + " is on a network file system, where SQLite is not safe";
  }
  if (!CanCreateIn(folder)) {
    return folder + " cannot be written";
  }
  return "";
}

}  // namespace

std::string SystemRuntimeDir() { return UnderRoot("/run/tunerd"); }

std::string SystemSocket(const std::string& uuid) {
  return absl::StrCat(SystemRuntimeDir(), "/", uuid, ".sock");
}

std::string SystemDb() { return UnderRoot("/var/lib/tunerd/cache.db"); }

// TMPDIR is not used: it differs between one user's processes, and on clusters
// is often long or remote.
absl::StatusOr<std::string> UserRuntimeDir() {
  const std::string base = EnvironmentValue("XDG_RUNTIME_DIR");
  std::string folder = absl::StrCat(base, "/tunerd", JobSuffix());
  if (!IsOwnLocalFolder(base) ||
      folder.size() + kLongestSocketName.size() > kMaxSocketPath) {
    folder = UnderRoot(absl::StrCat("/tmp/tunerd-", geteuid(), JobSuffix()));
  }
  RETURN_IF_ERROR(MakePrivateFolder(folder));
  return folder;
}

absl::StatusOr<std::string> UserSocket(const std::string& device) {
  const std::string replay = ReplayFile(device);
  const std::string name =
      replay.empty() ? device : "replay-" + StableHash(replay);
  if (!IsPlainName(name)) {
    return absl::InvalidArgumentError(
        absl::StrCat("device \"", absl::CEscape(device),
                     "\" is neither a GPU's UUID nor replay:FILE"));
  }
  ASSIGN_OR_RETURN(const std::string folder, UserRuntimeDir());
  return absl::StrCat(folder, "/", name, ".sock");
}

std::string ReplayFile(const std::string& device) {
  absl::string_view file = device;
  if (!absl::ConsumePrefix(&file, "replay:") || file.empty()) return "";
  return Canonical(std::string(file));
}

absl::StatusOr<UserDbChoice> UserDb() {
  const std::string usual = UsualCacheFolder();
  const std::string objection = ObjectionToCacheFolder(usual);
  if (objection.empty()) return UserDbChoice{.path = usual + "/cache.db"};

  const std::string local =
      UnderRoot(absl::StrCat("/var/tmp/tunerd-", geteuid()));
  RETURN_IF_ERROR(Annotate(MakePrivateFolder(local), objection));
  return UserDbChoice{.path = local + "/cache.db",
                      .notice = absl::StrCat(
                          objection, ", so the cache is in ", local,
                          "; set TUNERD_DB to choose another file, and "
                          "TUNERD_REMOTE to share results between machines")};
}

std::string DbFromEnvironment() { return EnvironmentValue("TUNERD_DB"); }

absl::StatusOr<UserDbChoice> OwnDb() {
  const std::string named = DbFromEnvironment();
  return named.empty() ? UserDb() : UserDbChoice{.path = named};
}

std::string RemoteFromEnvironment() {
  return EnvironmentValue("TUNERD_REMOTE");
}

std::string AdminSocket(const std::string& socket) { return socket + ".admin"; }

std::string DrainMarker(const std::string& socket) {
  return socket + ".drained";
}

absl::StatusOr<std::string> FindProgram(const std::string& name) {
  const std::string beside = ParentFolder(Canonical("/proc/self/exe"));
  std::vector<std::string> folders = {beside};
  if (Dl_info info; dladdr(kLongestSocketName.data(), &info) != 0 &&
                    absl::StrContains(info.dli_fname, ".so")) {
    const std::string prefix =
        ParentFolder(ParentFolder(Canonical(info.dli_fname)));
    // The second is for Debian's lib/<architecture>/.
    folders.push_back(prefix + "/bin");
    folders.push_back(ParentFolder(prefix) + "/bin");
  }
  for (const std::string& folder : folders) {
    std::string path = absl::StrCat(folder, "/", name);
    if (IsProgram(path)) return path;
  }
  if (std::optional<std::string> path = FindOnPath(name)) return *path;
  return absl::NotFoundError(absl::StrCat(name, " is neither in ", beside,
                                          " nor on PATH; build or install it"));
}

}  // namespace tunerd
