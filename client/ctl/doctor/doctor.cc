#include "client/ctl/doctor/doctor.h"

#include <algorithm>
#include <cstdio>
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
class Examination {
 public:
  Examination(const DoctorOptions& options, const CudnnChoice& cudnn)
      : options_(options),
        cudnn_(cudnn),
        recording_(ReplayFile(options.device)) {}

  std::vector<Finding> Run() && {
    // First, since it forks and the daemons' connections start threads.
    if (recording_.empty()) machine_.cudnn = cudnn_.FindInstalled();
    const absl::StatusOr<std::vector<Endpoint>> endpoints =
        FindEndpoints({.socket = options_.socket,
                       .device = options_.device,
                       .system = options_.system,
                       .user = options_.user});
    if (endpoints.ok()) VisitDaemons(*endpoints);

    if (recording_.empty()) {
      ExamineMachine();
    } else {
      findings_.push_back(CheckRecording(recording_));
    }
    if (endpoints.ok()) {
      ExamineDaemons(*endpoints);
    } else if (!options_.device.empty() && recording_.empty() &&
               !machine_.gpu.ok()) {
      findings_.push_back({"daemon", Verdict::kSkipped, "needs the GPU"});
    } else {
      Fail("daemon", endpoints.status());
    }
    ExamineCaches();
    return std::move(findings_);
  }

 private:
  void Fail(const char* check, const absl::Status& status) {
    findings_.push_back(
        {check, Verdict::kFailed, std::string(status.message())});
  }

  void VisitDaemons(const std::vector<Endpoint>& endpoints) {
    for (const Endpoint& endpoint : endpoints) {
      if (options_.socket.empty() &&
          absl::IsNotFound(ConnectUnix(endpoint.socket).status())) {
        continue;
      }
      const absl::StatusOr<Daemon> daemon = ConnectDaemon(endpoint.socket);
      if (!daemon.ok()) {
        visits_.push_back({endpoint, daemon.status()});
        continue;
      }
      visits_.push_back({endpoint, daemon->status});
      if (!options_.socket.empty()) recording_ = daemon->status.replay_file();
    }
  }

  void ExamineMachine() {
    const auto serving = std::ranges::find_if(visits_, [](const Visit& visit) {
      return visit.status.ok() && visit.status->replay_file().empty();
    });
    const bool daemon_runs = serving != visits_.end();
    std::string device = options_.device.empty() ? "0" : options_.device;
    if (daemon_runs && !options_.socket.empty())
      device = serving->status->uuid();
    machine_.driver = FindDriver();
    machine_.gpu = FindVisibleGpu(device);
    findings_.insert(
        findings_.end(),
        {CheckDriver(machine_), CheckGpu(machine_), CheckCudnn(machine_),
         CheckRuntime(machine_), CheckWorker(machine_, daemon_runs)});
  }

  void ExamineDaemons(const std::vector<Endpoint>& endpoints) {
    if (visits_.empty())
      findings_.push_back(CheckAbsentDaemon(options_.system));
    for (const Visit& visit : visits_) {
      std::ranges::move(CheckDaemon(visit), std::back_inserter(findings_));
      if (visit.status.ok() && visit.status->replay_file().empty() &&
          (machine_.cudnn.ok() || cudnn_.given())) {
        findings_.push_back(CheckMatch(visit, cudnn_, machine_));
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

  void ExamineCaches() {
    if (!options_.db.empty()) {
      findings_.push_back(CheckCache(Absolute(options_.db), /*own=*/true));
      return;
    }
    std::map<std::string, bool> is_own;
    if (options_.socket.empty() && !options_.system) {
      if (const absl::StatusOr<UserDbChoice> db = UserDb(); !db.ok()) {
        Fail("cache", db.status());
      } else {
        is_own.emplace(Canonical(db->path), true);
        if (!db->notice.empty()) {
          findings_.push_back({"cache", Verdict::kWarning, db->notice});
        }
      }
    }
    if (options_.socket.empty() && !options_.user && PathExists(SystemDb())) {
      is_own.emplace(Canonical(SystemDb()), false);
    }
    for (const Visit& visit : visits_) {
      if (visit.status.ok())
        is_own.emplace(Canonical(visit.status->db_path()), false);
    }
    for (const auto& [path, own] : is_own) {
      findings_.push_back(CheckCache(path, own));
    }
  }

  const DoctorOptions& options_;
  const CudnnChoice& cudnn_;
  std::string recording_;  // Empty for a real GPU.
  Machine machine_;
  std::vector<Visit> visits_;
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

absl::StatusOr<Exit> Diagnose(const DoctorOptions& options, Console& out) {
  ASSIGN_OR_RETURN(const Format format, ParseFormat(options.format));
  CudnnChoice cudnn;
  if (!options.cudnn.empty()) {
    RETURN_IF_ERROR(Annotate(cudnn.Set(options.cudnn), "--cudnn"));
  }
  const std::vector<Finding> findings = Examination(options, cudnn).Run();
  WriteFindings(findings, format, out);
  const auto failed =
      std::ranges::count(findings, Verdict::kFailed, &Finding::verdict);
  if (failed == 0) return Exit::kDone;
  out.Summary(Counted(failed, "check", "checks") + " failed");
  return Exit::kFailed;
}

}  // namespace
}  // namespace doctor

int RunDoctor(const DoctorOptions& options) {
  Console out(stdout, stderr);
  const absl::StatusOr<Exit> exit = doctor::Diagnose(options, out);
  if (!exit.ok()) out.Fault(exit.status());
  return static_cast<int>(out.Finish() ? exit.value_or(Exit::kUsage)
                                       : Exit::kFailed);
}

}  // namespace tunerd::ctl
