// tunerctl run: runs a job whose convolutions are answered by tunerd.

#include "client/ctl/command.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "client/ctl/run/environment.h"
#include "client/ctl/run/process.h"
#include "client/ctl/run/summary.h"
#include "client/job/job_log.h"
#include "client/job/messages.h"
#include "client/job/switches.h"
#include "host/environment.h"
#include "host/files.h"
#include "host/user_daemon.h"

namespace tunerd::ctl {
namespace {

absl::StatusOr<std::string> ParseOnMiss(absl::string_view text) {
  if (text == "wait" || text == "background" || text == "skip") {
    return std::string(text);
  }
  return absl::InvalidArgumentError(Quoted(text) +
                                    " is not wait, background or skip");
}

absl::StatusOr<std::string> ParseMaxWait(absl::string_view text) {
  if (double seconds = 0; absl::SimpleAtod(text, &seconds) &&
                          std::isfinite(seconds) && seconds >= 0) {
    return std::string(text);
  }
  return absl::InvalidArgumentError(Quoted(text) +
                                    " is not a number of seconds");
}

absl::StatusOr<std::string> ParseFileName(absl::string_view text) {
  if (text.empty()) return absl::InvalidArgumentError("the name is empty");
  return std::string(text);
}

// Found out now, not after days of training.
absl::StatusOr<std::string> ParseWritableFile(absl::string_view text) {
  const std::string path = Absolute(std::string(text));
  const std::string place = PathExists(path) ? path : ParentFolder(path) + "/";
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return absl::InvalidArgumentError(Quoted(text) + " is a folder");
  }
  if (access(place.c_str(), W_OK) == 0) return path;
  return absl::InvalidArgumentError(
      absl::ErrnoToStatus(errno, "cannot write " + Quoted(text)).message());
}

void Export(const char* name, const std::string& value) {
  if (value.empty()) {
    unsetenv(name);
  } else {
    setenv(name, value.c_str(), 1);
  }
}

// The flag goes before the environment, and that before the default.
void ExportSetting(const char* name, const std::string& flag,
                   const char* fallback) {
  if (!flag.empty()) Export(name, flag);
  if (EnvironmentValue(name).empty()) Export(name, fallback);
}

// Whatever goes wrong on tunerd's side, the job runs.
void WarnUnlessOk(const absl::Status& status, absl::string_view consequence,
                  Console& out) {
  if (status.ok()) return;
  out.Note(absl::StrCat("tunerd: ", status.message(), "; ", consequence));
}

bool HasMark(const JobFolder& folder, const char* mark) {
  return PathExists(folder.path() + "/" + mark);
}

// An error if the log cannot tell whether the job ran convolutions. A `tunerctl
// run` around this one, with `outer_folder`, counts this job as part of its
// own.
absl::StatusOr<std::vector<job::Record>> RecordsOf(
    const JobFolder& folder, const std::string& outer_folder) {
  if (folder.path().empty()) return absl::NotFoundError("the job has no log");
  for (const char* mark : {kBypassedMark, kLogFullMark}) {
    if (HasMark(folder, mark)) MarkJob(outer_folder.c_str(), mark);
  }
  ASSIGN_OR_RETURN(std::vector<job::Record> records, ReadJobLog(folder.path()));
  for (const job::Record& r : records) JobLog(outer_folder).Append(r);
  if (!records.empty()) return records;
  if (ReadSwitch("TUNERD_DISABLE") == Switch::kOn) {
    return absl::NotFoundError("tunerd was not used, as TUNERD_DISABLE is set");
  }
  if (HasMark(folder, kBypassedMark)) {
    return absl::NotFoundError("tunerd was not used");
  }
  if (HasMark(folder, kLogFullMark)) {
    return absl::DataLossError("the job's log could not be written");
  }
  return records;
}

class RunCommand : public Command {
 public:
  explicit RunCommand(std::vector<std::string> job) : job_(std::move(job)) {}

  Help Declare(const Flags& flags) override {
    flags.Parsed("--on-miss", "ACTION", on_miss_, ParseOnMiss,
                 "wait for a quick sweep (the default), background or skip");
    flags.Parsed("--max-wait", "SECONDS", max_wait_, ParseMaxWait,
                 "For all of the job's waits together. Default: 60");
    flags.Parsed("--frozen", "FILE", frozen_, ParseFileName,
                 "Serve this export alone, and name each miss");
    flags.Parsed("--save-shapes", "FILE", shapes_, ParseWritableFile,
                 "Write the job's convolutions as a problem list");
    return {"run",
            "Run the command after --, with tuned convolutions",
            {"run -- python train.py",
             "run --frozen kernels.jsonl -- python train.py",
             "run --on-miss skip --save-shapes job.csv -- torchrun train.py"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    if (job_.empty()) {
      return absl::InvalidArgumentError(
          "name the job after --, as in: tunerctl run -- python train.py");
    }
    if (frozen_.empty()) {
      frozen_ = EnvironmentValue("TUNERD_FROZEN");
    } else if (!on_miss_.empty() || !max_wait_.empty()) {
      return absl::InvalidArgumentError(
          "a frozen job never sweeps, so --frozen takes no --on-miss or "
          "--max-wait");
    }
    ASSIGN_OR_RETURN(const ProcessExit exit, RunJob(globals, out));
    if (exit.signal != 0) DieOf(exit.signal);
    return static_cast<Exit>(exit.code);
  }

 private:
  absl::StatusOr<ProcessExit> RunJob(const Globals& globals, Console& out) {
    const std::string outer_folder = EnvironmentValue("TUNERD_JOB_DIR");
    JobProcess process;
    JobFolder folder;
    RETURN_IF_ERROR(Prepare(globals, folder, out));
    ASSIGN_OR_RETURN(ProcessExit exit, process.Run(job_));

    const auto records = RecordsOf(folder, outer_folder);
    if (records.ok()) {
      const bool not_run = exit.code == 126 || exit.code == 127;
      if (!not_run || !records->empty()) Summarize(*records, globals, out);
      NoteGaps(folder, out);
    } else if (!folder.path().empty() && shapes_.empty()) {
      WarnUnlessOk(records.status(), "there is no summary", out);
    }
    if (shapes_.empty()) return exit;
    absl::Status saved = records.status();
    if (saved.ok()) {
      saved = records->empty() && !exit.ok()
                  ? absl::AbortedError("the job failed before any convolution")
                  : SaveShapes(*records, shapes_);
    }
    WarnUnlessOk(saved, "the shapes are not saved", out);
    if (!saved.ok() && exit.ok()) exit.code = static_cast<int>(Exit::kFailed);
    return exit;
  }

  absl::Status Prepare(const Globals& globals, JobFolder& folder,
                       Console& out) const {
    if (!frozen_.empty()) return PrepareFrozen(folder, out);
    const absl::StatusOr<std::string> socket =
        JobSocket(globals, StartLimit(WaitBudget()));
    if (absl::IsInvalidArgument(socket.status())) return socket.status();
    const absl::StatusOr<std::string> preload =
        socket.ok() ? PreloadList() : socket;
    WarnUnlessOk(preload.status(), "running the job without tunerd", out);
    if (!preload.ok()) return absl::OkStatus();

    WarnUnlessOk(folder.Create(), "there will be no summary", out);
    Export("LD_PRELOAD", *preload);
    Export("TUNERD_JOB_DIR", folder.path());
    Export("TUNERD_SOCKET", *socket);
    Export("TUNERD_AUTOSTART", socket->empty() ? "1" : "0");
    ExportSetting("TUNERD_ON_MISS", on_miss_, "wait");
    ExportSetting("TUNERD_MAX_WAIT", max_wait_, "60");
    return absl::OkStatus();
  }

  // As the job's processes will read it.
  absl::Duration WaitBudget() const {
    const auto setting = [](const std::string& flag, const char* name) {
      return flag.empty() ? EnvironmentValue(name) : flag;
    };
    const std::string on_miss = setting(on_miss_, "TUNERD_ON_MISS");
    if (on_miss == "skip" || on_miss == "background")
      return absl::ZeroDuration();
    double seconds = 0;
    return absl::SimpleAtod(setting(max_wait_, "TUNERD_MAX_WAIT"), &seconds)
               ? absl::Seconds(seconds)
               : kLongestStart;
  }

  // Here a fault does keep the job from starting: it would run on other kernels
  // than those asked for.
  absl::Status PrepareFrozen(JobFolder& folder, Console& out) const {
    RETURN_IF_ERROR(folder.Create());
    const std::string copy = folder.path() + "/frozen.jsonl";
    ASSIGN_OR_RETURN(const size_t answers, CopyExport(frozen_, copy));
    if (answers == 0) {
      out.Note(
          absl::StrCat("tunerd: ", frozen_,
                       " has no entry or pin; every convolution will miss"));
    }
    ASSIGN_OR_RETURN(const std::string preload, PreloadList());
    Export("LD_PRELOAD", preload);
    Export("TUNERD_JOB_DIR", folder.path());
    Export("TUNERD_FROZEN", copy);
    return absl::OkStatus();
  }

  void Summarize(const std::vector<job::Record>& records,
                 const Globals& globals, Console& out) const {
    if (!frozen_.empty()) {
      for (const auto& line : MissLines(records)) out.Note("tunerd: " + line);
    }
    out.Note("tunerd: " + SummaryLine(records));
    if (!frozen_.empty()) return;
    const auto lines = SuggestTuning(records, globals);
    WarnUnlessOk(lines.status(), "the shapes to tune are not saved", out);
    if (!lines.ok()) return;
    for (const std::string& line : *lines) out.Note("tunerd: " + line);
  }

  void NoteGaps(const JobFolder& folder, Console& out) const {
    const std::string consequence = absl::StrCat(
        "; the counts", shapes_.empty() ? "" : " and the saved shapes",
        " are incomplete");
    if (HasMark(folder, kLogFullMark)) {
      out.Note("tunerd: the job's log is full" + consequence);
    } else if (HasMark(folder, kBypassedMark)) {
      out.Note("tunerd: part of the job did not use tunerd" + consequence);
    }
  }

  const std::vector<std::string> job_;
  std::string on_miss_;
  std::string max_wait_;
  std::string frozen_;
  std::string shapes_;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand(int& argc, const char* const* argv) {
  const std::vector<std::string> words(argv, argv + argc);
  size_t name = 1;
  while (name < words.size() && absl::StartsWith(words[name], "--")) {
    const std::string& flag = words[name];
    const bool alone =
        flag == "--system" || flag == "--user" || absl::StrContains(flag, '=');
    name += alone ? 1 : 2;
  }
  std::vector<std::string> job;
  if (const auto dashes = std::ranges::find(words, "--");
      name < words.size() && words[name] == "run" && dashes != words.end()) {
    job.assign(dashes + 1, words.end());
    argc = static_cast<int>(dashes - words.begin());
  }
  return std::make_unique<RunCommand>(std::move(job));
}

}  // namespace tunerd::ctl
