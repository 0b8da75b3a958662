// tunerctl status: describes the daemons that run.

#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "base/units.h"
#include "client/ctl/access/daemons.h"
#include "client/ctl/command.h"
#include "client/ctl/output/records.h"
#include "conv/names.h"
#include "host/files.h"
#include "host/paths.h"
#include "host/user_daemon.h"

namespace tunerd::ctl {
namespace {

Record StatusRecord(const std::string& socket, const v1::GetStatusResponse& s) {
  const v1::Counters& counters = s.counters();
  const std::string cudnns = absl::StrJoin(
      s.cudnns(), " ", [](std::string* text, const v1::CudnnLibrary& library) {
        *text += FormatCudnn(library.version());
      });
  return {
      {"socket", socket},
      {"gpu", s.device().name()},
      {"uuid", TextCell(s.uuid())},
      {"replay_file", TextCell(s.replay_file())},
      {"driver", TextCell(s.driver_version())},
      {"cudnn", TextCell(cudnns)},
      {"user_daemon", s.user_daemon()},
      {"version", s.version()},
      {"pid", int64_t{s.pid()}},
      {"uptime_seconds", absl::ToDoubleSeconds(FromProto(s.uptime()))},
      {"drained", s.drained()},
      {"queue_depth", int64_t{s.queue_depth()}},
      {"worker_pid", s.worker_pid() != 0 ? int64_t{s.worker_pid()} : Cell()},
      {"db", s.db_path()},
      {"entries", s.entries()},
      {"remote", TextCell(s.remote())},
      {"hits", counters.hits()},
      {"misses", counters.misses()},
      {"errors", counters.errors()},
      {"sweeps", counters.sweeps()},
      {"sweep_seconds", counters.sweep_seconds()},
      {"rejected_candidates", counters.rejected_candidates()},
      {"worker_starts", counters.worker_starts()},
      {"worker_failures", counters.worker_failures()},
      {"warnings", TextCell(absl::StrJoin(s.warnings(), "; "))},
      {"nearest", counters.nearest()},
  };
}

std::string StatusText(const std::string& socket,
                       const v1::GetStatusResponse& s) {
  std::string text = Printable(s.device().name()) + "\n";
  const auto line = [&text](const char* label, const std::string& value) {
    if (value.empty()) return;
    absl::StrAppendFormat(&text, "  %-11s%s\n", label, Printable(value));
  };
  const v1::Counters& counters = s.counters();
  line("recording", s.replay_file());
  line("GPU", s.uuid());
  line("driver", s.driver_version());
  line("daemon", absl::StrFormat("tunerd %s%s, pid %d, up %s", s.version(),
                                 s.user_daemon() ? " (a user's own)" : "",
                                 s.pid(), FormatTime(FromProto(s.uptime()))));
  line("socket", socket);
  std::string state = "idle";
  if (s.queue_depth() > 0) {
    state = Counted(s.queue_depth(), "sweep", "sweeps") + " running or queued";
  }
  if (s.drained()) state = "drained, until tunerctl drain --lift";
  line("state", state);
  line("worker",
       absl::StrFormat(
           "%s; %s, %s",
           s.worker_pid() != 0 ? absl::StrCat("pid ", s.worker_pid()) : "none",
           Counted(counters.worker_starts(), "start", "starts"),
           Counted(counters.worker_failures(), "failure", "failures")));
  for (const v1::CudnnLibrary& library : s.cudnns()) {
    line("cuDNN",
         absl::StrCat(FormatCudnn(library.version()), " for CUDA ",
                      library.version().cuda_major(),
                      library.dir().empty() ? "" : " in ", library.dir()));
  }
  line("cache",
       Counted(s.entries(), "entry", "entries") + " in " + s.db_path());
  line("shared", s.remote());
  line("answers",
       absl::StrCat(
           Counted(counters.hits(), "hit", "hits"), ", ",
           Counted(counters.misses(), "miss", "misses"), ", ",
           Counted(counters.errors(), "error", "errors"),
           counters.nearest() > 0
               ? absl::StrCat(", ", counters.nearest(), " from nearest sizes")
               : ""));
  line("sweeps", absl::StrFormat("%d in %.1f s, %s rejected", counters.sweeps(),
                                 counters.sweep_seconds(),
                                 Counted(counters.rejected_candidates(),
                                         "kernel", "kernels")));
  for (const std::string& warning : s.warnings()) line("warning", warning);
  return text;
}

class StatusCommand : public Command {
 public:
  Help Declare(const Flags& /*flags*/) override {
    return {"status",
            "Describe the running daemons of every GPU",
            {"status", "status --device 1 --format json"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints,
                     FindEndpoints(globals));
    std::optional<RecordWriter> records;
    if (globals.format != Format::kTable) {
      records.emplace(globals.format, StatusRecord("", {}), out);
    }
    size_t shown = 0;
    Exit exit = Exit::kDone;
    for (const auto& [socket, owner] : endpoints) {
      if (globals.socket.empty() && !IsListening(socket)) {
        if (PathExists(DrainMarker(socket))) {
          out.Note("Drained, with no daemon running: " + socket);
        }
        continue;
      }
      const absl::StatusOr<ConnectedDaemon> daemon = ConnectDaemon(socket);
      if (!daemon.ok()) {
        out.Fault(daemon.status());
        exit = Exit::kFailed;
        continue;
      }
      if (records) {
        records->Write(StatusRecord(socket, daemon->status));
      } else {
        out.Write((shown > 0 ? "\n" : "") + StatusText(socket, daemon->status));
      }
      ++shown;
    }
    if (shown == 0 && exit == Exit::kDone) {
      out.Note("No daemon is running. tune and query start your own.");
    }
    return exit;
  }
};

}  // namespace

std::unique_ptr<Command> MakeStatusCommand() {
  return std::make_unique<StatusCommand>();
}

}  // namespace tunerd::ctl
