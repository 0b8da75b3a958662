#include "client/ctl/access/daemons.h"

#include <unistd.h>

#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "conv/names.h"
#include "host/files.h"
#include "host/gpus.h"
#include "host/paths.h"
#include "host/user_daemon.h"

namespace tunerd::ctl {
namespace {

using Installed = absl::StatusOr<v1::CudnnLibrary>;

// A daemon that is stopped or stuck still accepts connections.
constexpr absl::Duration kProbeTimeout = absl::Seconds(5);

// A daemon that freezes in mid-call fails that call within five of these.
constexpr absl::Duration kWatchPeriod = absl::Seconds(4);

// The UUID of --device, by default of the first GPU; or "replay:FILE".
absl::StatusOr<std::string> ResolveDevice(const Globals& globals) {
  if (!ReplayFile(globals.device).empty()) return globals.device;
  ASSIGN_OR_RETURN(
      const Gpu gpu,
      FindVisibleGpu(globals.device.empty() ? "0" : globals.device));
  return gpu.uuid;
}

absl::StatusOr<TunerClient> TunerAt(const std::string& socket,
                                    const CudnnChoice& cudnn,
                                    const Installed& installed) {
  TunerClient tuner;
  ASSIGN_OR_RETURN(tuner.daemon, ConnectDaemon(socket));
  ASSIGN_OR_RETURN(*tuner.caller.mutable_cudnn(),
                   cudnn.Match(installed, socket, tuner.daemon.status));
  tuner.caller.set_id(absl::StrCat("tunerctl-", getpid()));
  return tuner;
}

// Warns if the daemon's cache is not the one that the environment names. A
// running daemon keeps the cache that it was started with.
absl::Status NoteCache(const v1::GetStatusResponse& status, Console& out) {
  std::string db = DbFromEnvironment();
  if (status.user_daemon()) {
    ASSIGN_OR_RETURN(const UserDbChoice choice, OwnDb());
    out.Note(choice.notice);
    db = choice.path;
  }
  if (db.empty() || Canonical(db) == Canonical(status.db_path()))
    return absl::OkStatus();
  out.Note(absl::StrFormat(
      "warning: this daemon's cache is %s, not %s; %s", status.db_path(), db,
      status.user_daemon()
          ? absl::StrCat("to change that, end it with: kill ", status.pid())
          : "for a daemon of your own, add --user"));
  return absl::OkStatus();
}

absl::StatusOr<TunerClient> ChooseTuner(const Globals& globals,
                                        const CudnnChoice& cudnn,
                                        Console& out) {
  // With a socket or a recording, the default cuDNN is that daemon's first.
  const bool replay = !ReplayFile(globals.device).empty();
  Installed installed = absl::NotFoundError("no cuDNN was named");
  if (cudnn.given() || (globals.socket.empty() && !replay)) {
    installed = cudnn.FindInstalled();
  }
  if (!globals.socket.empty()) return TunerAt(globals.socket, cudnn, installed);

  ASSIGN_OR_RETURN(const std::string device, ResolveDevice(globals));
  if (replay) {
    ASSIGN_OR_RETURN(const std::string socket, EnsureUserDaemon(device, ""));
    return TunerAt(socket, cudnn, installed);
  }
  if (!globals.user && (globals.system || IsListening(SystemSocket(device)))) {
    absl::StatusOr<TunerClient> tuner =
        TunerAt(SystemSocket(device), cudnn, installed);
    if (tuner.ok() || globals.system) return tuner;
    out.Note(absl::StrCat("Not using the system's daemon: ",
                          tuner.status().message()));
  }
  ASSIGN_OR_RETURN(std::string socket, UserSocket(device));
  if (!installed.ok()) {
    // A daemon that is already running may have this cuDNN in a folder that we
    // cannot find.
    if (!cudnn.given() || !IsListening(socket)) return installed.status();
  } else {
    ASSIGN_OR_RETURN(socket, EnsureUserDaemon(device, installed->dir()));
  }
  return TunerAt(socket, cudnn, installed);
}

void AddSocketsIn(const std::string& folder, const std::string& remnant,
                  std::set<std::string>& sockets) {
  std::error_code error;
  for (std::filesystem::directory_iterator it(folder, error), end; it != end;
       it.increment(error)) {
    const absl::string_view socket =
        absl::StripSuffix(it->path().native(), remnant);
    if (absl::EndsWith(socket, ".sock")) sockets.emplace(socket);
  }
}

}  // namespace

absl::StatusOr<ConnectedDaemon> ConnectDaemon(const std::string& socket) {
  ConnectedDaemon daemon = {std::make_unique<Connection>(socket, kWatchPeriod)};
  ASSIGN_OR_RETURN(daemon.status, daemon.connection->GetStatus(kProbeTimeout));
  return daemon;
}

void NoteRecording(const ConnectedDaemon& daemon, Console& out) {
  if (daemon.status.replay_file().empty()) return;
  out.Note("This is a recording, not a live GPU: " +
           daemon.status.replay_file());
}

absl::StatusOr<TunerClient> ConnectTuner(const Globals& globals,
                                         const CudnnChoice& cudnn,
                                         Console& out) {
  ASSIGN_OR_RETURN(TunerClient tuner, ChooseTuner(globals, cudnn, out));
  const v1::GetStatusResponse& status = tuner.daemon.status;
  const v1::CudnnLibrary& library = tuner.caller.cudnn();
  NoteRecording(tuner.daemon, out);
  std::string daemon = "the daemon on " + globals.socket;
  if (globals.socket.empty()) {
    daemon = status.user_daemon() ? "your own daemon" : "the system's daemon";
  }
  const bool has_dir = !library.dir().empty() && status.replay_file().empty();
  out.Note(absl::StrFormat("Using cuDNN %s%s through %s",
                           FormatCudnn(library.version()),
                           has_dir ? " (" + library.dir() + ")" : "", daemon));
  if (globals.socket.empty()) RETURN_IF_ERROR(NoteCache(status, out));
  if (const std::string text = IgnoredRemoteWarning(status); !text.empty()) {
    out.Note("warning: " + text);
  }
  for (const std::string& warning : status.warnings()) {
    out.Note("warning: " + warning);
  }
  return tuner;
}

absl::StatusOr<std::vector<Endpoint>> FindEndpoints(
    const Globals& globals, const std::string& remnant) {
  if (!globals.socket.empty()) return std::vector<Endpoint>{{globals.socket}};
  std::vector<std::string> devices;
  if (!globals.device.empty()) {
    ASSIGN_OR_RETURN(devices.emplace_back(), ResolveDevice(globals));
  } else {
    for (const Gpu& gpu : ListGpus().value_or(std::vector<Gpu>())) {
      devices.push_back(gpu.uuid);
    }
  }
  std::vector<Endpoint> endpoints;
  for (const auto owner : {Endpoint::Owner::kSystem, Endpoint::Owner::kUser}) {
    const bool own = owner == Endpoint::Owner::kUser;
    if (own ? globals.system : globals.user) continue;
    std::set<std::string> sockets;
    for (const std::string& device : devices) {
      ASSIGN_OR_RETURN(const std::string socket,
                       own ? UserSocket(device) : SystemSocket(device));
      sockets.insert(socket);
    }
    if (globals.device.empty()) {
      ASSIGN_OR_RETURN(const std::string folder,
                       own ? UserRuntimeDir() : SystemRuntimeDir());
      AddSocketsIn(folder, remnant, sockets);
    }
    for (const std::string& socket : sockets) {
      endpoints.push_back({socket, owner});
    }
  }
  return endpoints;
}

absl::StatusOr<std::optional<ConnectedDaemon>> DaemonOfCache(
    const Globals& globals, const std::string& db, const std::string& path) {
  if (!db.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints,
                   FindEndpoints(globals));
  for (const Endpoint& endpoint : endpoints) {
    if (!IsListening(endpoint.socket)) continue;
    absl::StatusOr<ConnectedDaemon> daemon = ConnectDaemon(endpoint.socket);
    if (daemon.ok() && Canonical(daemon->status.db_path()) == Canonical(path)) {
      return *std::move(daemon);
    }
  }
  return std::nullopt;
}

}  // namespace tunerd::ctl
