#include "client/preload/shim/loader.h"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <atomic>
#include <ctime>
#include <limits>

#include "base/unique_fd.h"
#include "client/job/messages.h"
#include "client/job/variables.h"
#include "client/preload/shim/real.h"

namespace tunerd::preload {
namespace {

constexpr time_t kSecondsBetweenLooks = 5;
constexpr time_t kNever = std::numeric_limits<time_t>::max();

std::atomic<const Agent*> loaded_agent = nullptr;
std::atomic<time_t> next_look = 0;

// A path or a message, cut short if need be.
struct Text {
  template <typename... Arguments>
  explicit Text(const char* format, Arguments... arguments) {
    if (std::snprintf(bytes, sizeof bytes, format, arguments...) < 0)
      *bytes = 0;
  }

  char bytes[PATH_MAX];
};

// The agent warns of a bad value, if it is loaded.
bool IsOn(const char* name) {
  return ParseSwitch(ReadVariable(name)) == Switch::kOn;
}

void WarnOfNoAgent(const char* cause) {
  static std::atomic<bool> warned = false;
  if (warned.exchange(true)) return;
  WarnOnceInJob(ReadVariable(kJobDirVariable), kDaemonTopic,
                Text("%s; going on with cuDNN's heuristic", cause).bytes);
}

// Returns true when in doubt, because the agent can then report what is wrong.
bool MayListen(const char* path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (std::strlen(path) >= sizeof address.sun_path) return true;
  std::strcpy(address.sun_path, path);
  const UniqueFd fd(
      socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  return connect(fd.get(), reinterpret_cast<const sockaddr*>(&address),
                 sizeof address) == 0 ||
         (errno != ENOENT && errno != ECONNREFUSED);
}

bool HasDaemon(const Text& folder) {
  DIR* listing = opendir(folder.bytes);
  if (listing == nullptr) return false;
  bool found = false;
  while (const dirent* entry = found ? nullptr : readdir(listing)) {
    const char* ending = std::strrchr(entry->d_name, '.');
    found = ending != nullptr && std::strcmp(ending, ".sock") == 0 &&
            MayListen(Text("%s/%s", folder.bytes, entry->d_name).bytes);
  }
  closedir(listing);
  return found;
}

// Looks for a daemon of any GPU, in each folder that host/paths.h could name.
// The shim cannot link that code.
bool AnyDaemonListens() {
  if (const char* socket = ReadVariable(kSocketVariable); *socket != '\0') {
    return MayListen(socket);
  }
  const char* root = ReadVariable("TUNERD_SYSTEM_ROOT");
  const char* job = ReadVariable("SLURM_JOB_ID");
  const char* infix = *job != '\0' ? "-job" : "";
  return HasDaemon(Text("%s/run/tunerd", root)) ||
         HasDaemon(Text("%s/tunerd%s%s", ReadVariable("XDG_RUNTIME_DIR"), infix,
                        job)) ||
         HasDaemon(Text("%s/tmp/tunerd-%u%s%s", root, geteuid(), infix, job));
}

void* OpenClientLibrary() {
  // A second copy would register Protobuf's messages again, which is fatal.
  if (void* own = dlopen(TUNERD_CLIENT_SONAME, RTLD_LAZY | RTLD_NOLOAD)) {
    return own;
  }
  // Unlike the shim's path, its origin is absolute whatever LD_PRELOAD said.
  Dl_info info = {};
  void* shim = nullptr;
  char folder[PATH_MAX] = {};
  if (dladdr1(&loaded_agent, &info, &shim, RTLD_DL_LINKMAP) == 0 ||
      dlinfo(shim, RTLD_DI_ORIGIN, folder) != 0) {
    return nullptr;
  }
  return dlopen(Text("%s/%s", folder, TUNERD_CLIENT_SONAME).bytes,
                RTLD_LAZY | RTLD_LOCAL);
}

const Agent* OpenAgent() {
  void* library = OpenClientLibrary();
  if (library == nullptr) {
    const char* error = dlerror();
    WarnOfNoAgent(error != nullptr ? error
                                   : "cannot load " TUNERD_CLIENT_SONAME);
    return nullptr;
  }
  const auto entry = reinterpret_cast<decltype(&tunerd_preload_agent)>(
      dlsym(library, "tunerd_preload_agent"));
  const Agent* agent = entry != nullptr ? entry(TUNERD_RELEASE) : nullptr;
  if (agent == nullptr) {
    WarnOfNoAgent(TUNERD_CLIENT_SONAME " is of another release");
  }
  return agent;
}

}  // namespace

const Agent* LoadAgent() {
  if (const Agent* agent = loaded_agent) return agent;
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  if (now.tv_sec < next_look) return nullptr;

  if (IsOn(kDisableVariable)) {
    next_look = kNever;
  } else if (LoadedCudnn() == nullptr) {
    WarnOfNoAgent("this program does not use libcudnn.so.9");
    next_look = kNever;
  } else if (!IsOn(kAutostartVariable) &&
             *ReadVariable(kFrozenVariable) == '\0' && !AnyDaemonListens()) {
    WarnOfNoAgent("no daemon is running");
    next_look = now.tv_sec + kSecondsBetweenLooks;
  } else {
    const Agent* opened = OpenAgent();
    if (opened != nullptr) loaded_agent = opened;
    next_look = kNever;
  }
  const Agent* agent = loaded_agent;
  if (agent == nullptr) MarkJob(ReadVariable(kJobDirVariable), kBypassedMark);
  return agent;
}

const Agent& LoadedAgent() { return *loaded_agent; }

}  // namespace tunerd::preload
