// tunerctl logs: finds the daemons' logs, and has tail or journalctl show them.

#include <unistd.h>

#include <cerrno>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "client/ctl/access/daemons.h"
#include "client/ctl/command.h"
#include "host/files.h"
#include "host/gpus.h"
#include "host/user_daemon.h"

namespace tunerd::ctl {
namespace {

absl::StatusOr<int> ParseLineCount(absl::string_view text) {
  if (int count = 0; absl::SimpleAtoi(text, &count) && count >= 0) return count;
  return absl::InvalidArgumentError(Quoted(text) + " is not a number of lines");
}

// Returns only if it fails.
absl::Status BecomeViewer(std::vector<std::string> argv) {
  std::vector<char*> words(argv.size() + 1, nullptr);
  for (size_t i = 0; i < argv.size(); ++i) words[i] = argv[i].data();
  execvp(words[0], words.data());
  return absl::ErrnoToStatus(errno, "cannot run " + argv[0]);
}

// The systemd units that may serve --device. An instance is named after its
// GPU's UUID or ordinal.
absl::StatusOr<std::vector<std::string>> ServiceUnits(const Globals& globals) {
  if (globals.device.empty()) return std::vector<std::string>{"tunerd@*"};
  ASSIGN_OR_RETURN(const Gpu gpu, FindVisibleGpu(globals.device));
  std::vector<std::string> units = {"tunerd@" + gpu.uuid};
  if (!absl::StartsWith(gpu.uuid, "MIG-")) {
    units.push_back(absl::StrCat("tunerd@", gpu.index));
  }
  return units;
}

class LogsCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    flags.Parsed("--lines", "N", lines_, ParseLineCount,
                 "How many of the last lines. Default: 50");
    flags.Switch("--follow", follow_, "Go on showing new lines");
    return {"logs",
            "Show the daemons' logs, also of those that have ended",
            {"logs", "logs --device 1 --follow", "logs --system --lines 200"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    if (globals.format != Format::kTable) {
      return absl::InvalidArgumentError("logs are text; leave --format out");
    }
    if (globals.system) return ShowJournal(globals);
    ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints,
                     FindEndpoints(globals, UserDaemonLog("")));
    std::vector<std::string> files;
    bool system_runs = false;
    for (const auto& [socket, owner] : endpoints) {
      if (owner == Endpoint::Owner::kSystem) {
        system_runs |= IsListening(socket);
      } else if (PathExists(UserDaemonLog(socket))) {
        files.push_back(Absolute(UserDaemonLog(socket)));
      }
    }
    if (!files.empty()) {
      if (system_runs) out.Note("For the system's daemon, add --system");
      return ShowFiles(files);
    }
    if (system_runs) return ShowJournal(globals);
    if (!globals.socket.empty()) {
      return absl::NotFoundError(absl::StrCat(
          "there is no ", UserDaemonLog(globals.socket),
          "; a daemon that tunerctl did not start logs to its standard error. "
          "For the system's, add --system in place of the socket"));
    }
    out.Note("You have no daemon's log yet. For the system's, add --system.");
    return Exit::kDone;
  }

 private:
  absl::Status ShowFiles(const std::vector<std::string>& files) const {
    std::vector<std::string> argv = {"tail", "-v", "-n", absl::StrCat(lines_)};
    if (follow_) argv.emplace_back("-F");
    argv.insert(argv.end(), files.begin(), files.end());
    return BecomeViewer(std::move(argv));
  }

  absl::Status ShowJournal(const Globals& globals) const {
    ASSIGN_OR_RETURN(const std::vector<std::string> units,
                     ServiceUnits(globals));
    std::vector<std::string> argv = {"journalctl", "--no-pager",
                                     absl::StrCat("--lines=", lines_)};
    if (follow_) argv.emplace_back("--follow");
    for (const std::string& unit : units) argv.push_back("--unit=" + unit);
    return BecomeViewer(std::move(argv));
  }

  int lines_ = 50;
  bool follow_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeLogsCommand() {
  return std::make_unique<LogsCommand>();
}

}  // namespace tunerd::ctl
