#include "client/ctl/doctor/doctor.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "client/ctl/doctor/checks.h"
#include "client/ctl/output/records.h"
#include "host/files.h"
#include "host/paths.h"
#include "host/unix_socket.h"

namespace tunerd::ctl {
namespace doctor {
namespace {

// Decides which checks apply, and runs them from the driver upwards.
class CheckRunner {
 public:
  CheckRunner(const Globals& globals, const CudnnChoice& cudnn,
              const std::string& db)
      : globals_(globals),
        cudnn_(cudnn),
        db_(db),
        recording_(ReplayFile(globals.device)) {}

  std::vector<Finding> Run() && {
    // This forks, so it must run before any connection starts threads.
    if (recording_.empty()) stack_.cudnn = cudnn_.FindInstalled();
    const absl::StatusOr<std::vector<Endpoint>> endpoints =
        FindEndpoints(globals_);
    if (endpoints.ok()) AskDaemons(*endpoints);

    if (recording_.empty()) {
      RunStackChecks();
    } else {
      findings_.push_back(CheckRecording(recording_));
    }
    if (endpoints.ok()) {
      RunDaemonChecks(*endpoints);
    } else if (!globals_.device.empty() && recording_.empty() &&
               !stack_.gpu.ok()) {
      findings_.push_back({"daemon", Verdict::kSkipped, "needs the GPU"});
    } else {
      Fail("daemon", endpoints.status());
    }
    RunCacheChecks();
    return std::move(findings_);
  }

 private:
  void Fail(const char* check, const absl::Status& status) {
    findings_.push_back(
        {check, Verdict::kFailed, std::string(status.message())});
  }

  void AskDaemons(const std::vector<Endpoint>& endpoints) {
    for (const Endpoint& endpoint : endpoints) {
      if (globals_.socket.empty() &&
          absl::IsNotFound(ConnectUnix(endpoint.socket).status())) {
        continue;
      }
      const absl::StatusOr<ConnectedDaemon> daemon =
          ConnectDaemon(endpoint.socket);
      if (!daemon.ok()) {
        replies_.push_back({endpoint, daemon.status()});
        continue;
      }
      replies_.push_back({endpoint, daemon->status});
      if (!globals_.socket.empty()) recording_ = daemon->status.replay_file();
    }
  }

  void RunStackChecks() {
    const auto serving =
        std::ranges::find_if(replies_, [](const DaemonReply& reply) {
          return reply.status.ok() && reply.status->replay_file().empty();
        });
    const bool daemon_runs = serving != replies_.end();
    std::string device = globals_.device.empty() ? "0" : globals_.device;
    if (daemon_runs && !globals_.socket.empty())
      device = serving->status->uuid();
    stack_.driver = FindDriver();
    stack_.gpu = FindVisibleGpu(device);
    findings_.insert(findings_.end(),
                     {CheckDriver(stack_), CheckGpu(stack_), CheckCudnn(stack_),
                      CheckRuntime(stack_), CheckWorker(stack_, daemon_runs)});
  }

  void RunDaemonChecks(const std::vector<Endpoint>& endpoints) {
    if (replies_.empty())
      findings_.push_back(CheckAbsentDaemon(globals_.system));
    for (const DaemonReply& reply : replies_) {
      std::ranges::move(CheckDaemon(reply), std::back_inserter(findings_));
      if (reply.status.ok() && reply.status->replay_file().empty() &&
          (stack_.cudnn.ok() || cudnn_.given())) {
        findings_.push_back(CheckMatch(reply, cudnn_, stack_));
      }
    }
    for (const Endpoint& endpoint : endpoints) {
      if (!PathExists(DrainMarker(endpoint.socket))) continue;
      findings_.push_back(
          {"daemon", Verdict::kWarning,
           absl::StrCat("the GPU of ", endpoint.socket,
                        " is drained, so nothing is swept; its owner ends that "
                        "with tunerctl drain --lift")});
    }
  }

  void RunCacheChecks() {
    if (!db_.empty()) {
      findings_.push_back(CheckCache(Absolute(db_), /*own=*/true));
      return;
    }
    std::map<std::string, bool> is_own;
    if (globals_.socket.empty() && !globals_.system) {
      if (const absl::StatusOr<UserDbChoice> db = UserDb(); !db.ok()) {
        Fail("cache", db.status());
      } else {
        is_own.emplace(Canonical(db->path), true);
        if (!db->notice.empty()) {
          findings_.push_back({"cache", Verdict::kWarning, db->notice});
        }
      }
    }
    if (globals_.socket.empty() && !globals_.user && PathExists(SystemDb())) {
      is_own.emplace(Canonical(SystemDb()), false);
    }
    for (const DaemonReply& reply : replies_) {
      if (reply.status.ok())
        is_own.emplace(Canonical(reply.status->db_path()), false);
    }
    for (const auto& [path, own] : is_own) {
      findings_.push_back(CheckCache(path, own));
    }
  }

  const Globals& globals_;
  const CudnnChoice& cudnn_;
  const std::string& db_;
  std::string recording_;  // Empty for a real GPU.
  NvidiaStack stack_;
  std::vector<DaemonReply> replies_;
  std::vector<Finding> findings_;
};

std::string VerdictName(Verdict verdict) {
  switch (verdict) {
    case Verdict::kOk:
      return "ok";
    case Verdict::kWarning:
      return "warning";
    case Verdict::kSkipped:
      return "skipped";
    case Verdict::kFailed:
      break;
  }
  return "failed";
}

Record FindingRecord(const Finding& finding) {
  return {{"check", std::string(finding.check)},
          {"status", VerdictName(finding.verdict)},
          {"detail", finding.detail}};
}

void WriteFindings(const std::vector<Finding>& findings, Format format,
                   Console& out) {
  if (format != Format::kTable) {
    RecordWriter records(format, FindingRecord(findings.front()), out);
    for (const Finding& finding : findings)
      records.Write(FindingRecord(finding));
    return;
  }
  for (const Finding& finding : findings) {
    out.Write(absl::StrFormat("%-11s%-9s%s\n", finding.check,
                              VerdictName(finding.verdict),
                              Printable(finding.detail)));
  }
}

}  // namespace
}  // namespace doctor

Exit RunDoctor(const Globals& globals, const CudnnChoice& cudnn,
               const std::string& db, Console& out) {
  const std::vector<doctor::Finding> findings =
      doctor::CheckRunner(globals, cudnn, db).Run();
  doctor::WriteFindings(findings, globals.format, out);
  const auto failed = std::ranges::count(findings, doctor::Verdict::kFailed,
                                         &doctor::Finding::verdict);
  if (failed == 0) return Exit::kDone;
  out.Summary(Counted(failed, "check", "checks") + " failed");
  return Exit::kFailed;
}

}  // namespace tunerd::ctl
