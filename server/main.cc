// tunerd: the daemon of one GPU.

#include <csignal>
#include <filesystem>
#include <utility>

#include "base/release.h"
#include "base/status.h"
#include "conv/names.h"
#include "host/files.h"
#include "host/paths.h"
#include "server/common/log.h"
#include "server/daemon.h"
#include "server/lifetime.h"
#include "server/metrics.h"
#include "server/rpc/rpc_server.h"
#include "server/rpc/socket_lock.h"

namespace tunerd {
namespace {

// Fills in the paths that no flag gave, and makes both absolute.
absl::Status PlaceFiles(const ServedDevice& device, DaemonOptions& options) {
  if (options.system) {
    if (options.socket.empty()) options.socket = SystemSocket(device.uuid);
    if (options.db.empty()) options.db = SystemDb();
  }
  if (options.socket.empty()) {
    ASSIGN_OR_RETURN(options.socket, UserSocket(device.uuid));
  }
  if (options.db.empty()) {
    ASSIGN_OR_RETURN(const UserDbChoice choice, UserDb());
    if (!choice.notice.empty()) LogWarning(choice.notice);
    options.db = choice.path;
  }
  for (std::string* path : {&options.socket, &options.db}) {
    *path = Absolute(*path);
    std::error_code error;
    std::filesystem::create_directories(ParentFolder(*path), error);
    if (error) {
      return absl::ErrnoToStatus(error.value(),
                                 "cannot create the folder of " + *path);
    }
  }
  return absl::OkStatus();
}

void LogStart(const v1::GetStatusResponse& status, const std::string& socket) {
  LogInfo(absl::StrCat("tunerd ", Release(), " serves ", status.device().name(),
                       " (", status.uuid(), status.replay_file(), ") on ",
                       socket, status.drained() ? ", drained" : ""));
  LogInfo(
      absl::StrCat("entries in ", status.db_path(), ": ", status.entries()));
  for (const v1::CudnnLibrary& cudnn : status.cudnns()) {
    LogInfo(absl::StrCat("cuDNN ", FormatCudnn(cudnn.version()), " from ",
                         cudnn.dir().empty() ? "the recording" : cudnn.dir()));
  }
  for (const std::string& warning : status.warnings()) LogWarning(warning);
}

absl::Status Serve(DaemonOptions options) {
  ASSIGN_OR_RETURN(const ServedDevice device, FindServedDevice(options));
  RETURN_IF_ERROR(PlaceFiles(device, options));
  ASSIGN_OR_RETURN(SocketLock lock, SocketLock::Take(options.socket));
  ASSIGN_OR_RETURN(const auto daemon, Daemon::Create(options, device));

  std::unique_ptr<MetricsServer> metrics;
  if (!options.metrics.empty()) {
    ASSIGN_OR_RETURN(metrics, MetricsServer::Start(*daemon, options.metrics));
    LogInfo(absl::StrCat("metrics on port ", metrics->port()));
  }
  RETURN_IF_ERROR(CatchStopSignals());
  ASSIGN_OR_RETURN(
      const auto server,
      RpcServer::Start({daemon->tuner_handler(), daemon->status_handler(),
                        daemon->savings_handler(), daemon->admin_handler()},
                       lock, options.system));
  daemon->Start();
  LogStart(daemon->status_handler().GetStatus(), options.socket);

  uint64_t calls = 0;
  const auto was_busy = [&] {
    // Asking the queue first lets the watchdog notice if its lock is stuck.
    const bool sweeping = daemon->queue_depth() > 0;
    const uint64_t now = server->calls();
    return std::exchange(calls, now) != now || sweeping;
  };
  absl::Status end = AwaitStop(
      options.idle_exit,
      {.was_busy = was_busy,
       .status = [&] { return server->status(); },
       .probe = [&](absl::Duration limit) { return server->CallSelf(limit); }});
  daemon->Stop();
  return end;
}

}  // namespace
}  // namespace tunerd

int main(int argc, char** argv) {
  // A closed log or a limit on file size is an error of one write.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  auto parsed = tunerd::ParseDaemonOptions(argc, argv);
  auto* options = std::get_if<tunerd::DaemonOptions>(&parsed);
  if (options == nullptr) return *std::get_if<int>(&parsed);
  const absl::Status status = tunerd::Serve(std::move(*options));
  if (status.ok()) return 0;
  tunerd::LogError(status.message());
  return absl::IsInvalidArgument(status) ? 2 : 1;
}
