// tunerctl stop: ends daemons. It signals them and makes no call, so that it
// also ends one that is stuck.

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <optional>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "client/ctl/access/daemons.h"
#include "client/ctl/command.h"
#include "client/ctl/output/records.h"
#include "host/paths.h"
#include "host/unix_socket.h"

namespace tunerd::ctl {
namespace {

// As long as systemd gives the daemon.
constexpr int kStopGraceSeconds = 10;

struct StoppedDaemon {
  pid_t pid = 0;
  bool killed = false;  // It did not leave by itself.
};

// The process that listens on the admin socket, which only its owner can open.
// The daemon's own idea of its pid would be wrong outside its container.
absl::StatusOr<pid_t> ListenerOf(const std::string& socket) {
  const absl::StatusOr<UniqueFd> admin = ConnectUnix(AdminSocket(socket));
  if (absl::IsPermissionDenied(admin.status())) {
    return absl::PermissionDeniedError("only its owner or root may do that");
  }
  if (!admin.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat(AdminSocket(socket), ": ", admin.status().message()));
  }
  ucred peer = {};
  socklen_t size = sizeof peer;
  if (getsockopt(admin->get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return absl::ErrnoToStatus(errno, "cannot learn its pid");
  }
  if (peer.pid > 0) return peer.pid;
  return absl::FailedPreconditionError(
      "it runs outside this container; stop it from there");
}

// `stat` is the process's /proc/PID/stat. A zombie has ended, once its other
// threads have.
bool HasEnded(const UniqueFd& stat) {
  constexpr size_t kState = 1, kThreads = 18;  // Counted from the name's end.
  char bytes[1024];
  const ssize_t size = pread(stat.get(), bytes, sizeof bytes, 0);
  if (size <= 0) return true;
  const absl::string_view line(bytes, size);
  const std::vector<absl::string_view> fields =
      absl::StrSplit(line.substr(line.rfind(')')), ' ');
  return fields.size() > kThreads && fields[kState] == "Z" &&
         fields[kThreads] == "1";
}

bool EndsInTime(const UniqueFd& stat) {
  constexpr int kLooksPerSecond = 100;
  for (int i = 0; i < kStopGraceSeconds * kLooksPerSecond; ++i) {
    if (HasEnded(stat)) return true;
    absl::SleepFor(absl::Seconds(1) / kLooksPerSecond);
  }
  return HasEnded(stat);
}

// Returns once the daemon is gone, so that a new one can start.
absl::StatusOr<StoppedDaemon> StopDaemon(const std::string& socket) {
  ASSIGN_OR_RETURN(const pid_t pid, ListenerOf(socket));
  // Unlike the pid, this cannot pass to another process while we wait. A pidfd
  // would need Linux 5.3.
  const UniqueFd process(
      open(absl::StrCat("/proc/", pid, "/stat").c_str(), O_RDONLY | O_CLOEXEC));
  if (kill(pid, SIGTERM) != 0) {
    if (errno == ESRCH) return StoppedDaemon{pid};
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot signal pid ", pid));
  }
  kill(pid, SIGCONT);
  if (!process.valid()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "pid ", pid, " was told to stop, but /proc does not show it"));
  }
  if (EndsInTime(process)) return StoppedDaemon{pid};
  kill(pid, SIGKILL);
  if (EndsInTime(process)) return StoppedDaemon{pid, true};
  return absl::DeadlineExceededError(
      absl::StrCat("pid ", pid, " is still there after SIGKILL"));
}

Record StopRecord(const std::string& socket, const StoppedDaemon& stopped) {
  return {{"socket", socket},
          {"pid", int64_t{stopped.pid}},
          {"killed", stopped.killed}};
}

std::string StopText(const std::string& socket, const StoppedDaemon& stopped) {
  return absl::StrFormat(
      "Stopped  %s (pid %d%s)\n", Printable(socket), stopped.pid,
      stopped.killed ? absl::StrCat(", killed after ", kStopGraceSeconds, " s")
                     : "");
}

class StopCommand : public Command {
 public:
  Help Declare(const Flags& /*flags*/) override {
    return {"stop",
            "End your own daemons, or with --system the system's",
            {"stop", "stop --device 1", "stop --system"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints,
                     FindEndpoints(globals));
    std::optional<RecordWriter> records;
    if (globals.format != Format::kTable) {
      records.emplace(globals.format, StopRecord("", {}), out);
    }
    bool any = false, system_goes_on = false;
    Exit exit = Exit::kDone;
    for (const auto& [socket, owner] : endpoints) {
      if (absl::IsNotFound(ConnectUnix(socket).status())) continue;
      if (owner == Endpoint::Owner::kSystem && !globals.system) {
        system_goes_on = true;
        continue;
      }
      any = true;
      const absl::StatusOr<StoppedDaemon> stopped = StopDaemon(socket);
      if (!stopped.ok()) {
        out.Fault(
            Annotate(stopped.status(), "cannot stop the daemon on " + socket));
        exit = Exit::kFailed;
      } else if (records) {
        records->Write(StopRecord(socket, *stopped));
      } else {
        out.Write(StopText(socket, *stopped));
      }
    }
    if (system_goes_on) {
      out.Note("The system's daemon goes on; to stop it, add --system.");
    } else if (!any) {
      out.Note("No daemon is running.");
    } else if (globals.system && exit == Exit::kDone) {
      out.Note("To start the service again: systemctl restart tunerd.target");
    }
    return exit;
  }
};

}  // namespace

std::unique_ptr<Command> MakeStopCommand() {
  return std::make_unique<StopCommand>();
}

}  // namespace tunerd::ctl
