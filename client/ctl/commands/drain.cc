// tunerctl drain: stops GPU work, or lets it go on.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <optional>

#include "base/text.h"
#include "base/unique_fd.h"
#include "client/ctl/access/daemons.h"
#include "client/ctl/command.h"
#include "client/ctl/output/records.h"
#include "host/files.h"
#include "host/paths.h"
#include "host/user_daemon.h"

namespace tunerd::ctl {
namespace {

// Writes or removes the drain marker as a daemon would, so that a daemon which
// starts later obeys it.
absl::Status SetDrainMarker(const std::string& socket, bool drained) {
  const std::string marker = DrainMarker(socket);
  if (!drained) {
    if (unlink(marker.c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
    return absl::ErrnoToStatus(errno, "cannot remove " + marker);
  }
  // Everyone must be able to see it, whatever root's umask.
  const std::string folder = ParentFolder(marker);
  if (mkdir(folder.c_str(), 0755) == 0) chmod(folder.c_str(), 0755);
  const UniqueFd file(
      open(marker.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (file.valid() || errno == EEXIST) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot create " + marker);
}

class DrainCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    flags.Switch("--lift", lift_, "Let GPU work go on");
    return {"drain",
            "Stop all sweeps until --lift; hits go on",
            {"drain --device 3", "drain --lift"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints,
                     FindEndpoints(globals));
    std::optional<RecordWriter> records;
    if (globals.format != Format::kTable) {
      records.emplace(globals.format, Row("", ""), out);
    }
    bool any = false;
    Exit exit = Exit::kDone;
    for (const Endpoint& endpoint : endpoints) {
      const bool running =
          !globals.socket.empty() || IsListening(endpoint.socket);
      if (!running && !NeedsMarkerChange(globals, endpoint)) continue;
      any = true;
      const absl::StatusOr<std::string> gpu = Apply(endpoint, running, out);
      if (!gpu.ok()) {
        out.Fault(gpu.status());
        exit = Exit::kFailed;
      } else if (records) {
        records->Write(Row(endpoint.socket, *gpu));
      } else {
        out.Write(absl::StrCat(
            lift_ ? "Lifted   " : "Drained  ", Printable(endpoint.socket), " (",
            running ? Printable(*gpu) : "no daemon running", ")\n"));
      }
    }
    if (!any)
      out.Note(lift_ ? "Nothing is drained." : "Found no GPU or daemon.");
    return exit;
  }

 private:
  Record Row(const std::string& socket, const std::string& gpu) const {
    return {{"socket", socket}, {"gpu", TextCell(gpu)}, {"drained", !lift_}};
  }

  // For an endpoint on which no daemon runs.
  bool NeedsMarkerChange(const Globals& globals,
                         const Endpoint& endpoint) const {
    if (lift_) return PathExists(DrainMarker(endpoint.socket));
    return endpoint.owner == Endpoint::Owner::kUser || globals.system ||
           geteuid() == 0;
  }

  // Returns the name of a running daemon's GPU.
  absl::StatusOr<std::string> Apply(const Endpoint& endpoint, bool running,
                                    Console& out) const {
    if (!running) {
      RETURN_IF_ERROR(SetDrainMarker(endpoint.socket, !lift_));
      return "";
    }
    ASSIGN_OR_RETURN(const ConnectedDaemon daemon,
                     ConnectDaemon(endpoint.socket));
    NoteRecording(daemon, out);
    v1::DrainRequest request;
    request.set_lift(lift_);
    RETURN_IF_ERROR(daemon.connection->Drain(request, kCallTimeout));
    return daemon.status.device().name();
  }

  bool lift_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeDrainCommand() {
  return std::make_unique<DrainCommand>();
}

}  // namespace tunerd::ctl
