// tunerctl run: runs a job whose convolutions are answered by tunerd. Its flags
// reach the job as environment variables, which environment.cc sets.

#include "client/ctl/command.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "base/text.h"
#include "client/ctl/run/environment.h"
#include "client/ctl/run/process.h"
#include "client/ctl/run/summary.h"
#include "client/job/job_log.h"
#include "client/job/messages.h"
#include "client/job/settings.h"
#include "client/job/variables.h"
#include "host/files.h"
#include "host/user_daemon.h"

namespace tunerd::ctl {
namespace {

// Checks a flag's value with the parser that the job will use on it.
template <auto kParse>
absl::StatusOr<std::string> CheckSetting(absl::string_view text) {
  const absl::Status status = kParse(text).status();
  if (status.ok()) return std::string(text);
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is not ", status.message()));
}

absl::StatusOr<std::string> ParseFileName(absl::string_view text) {
  if (text.empty()) return absl::InvalidArgumentError("the name is empty");
  return std::string(text);
}

// Checks the file before the job starts, not after days of training.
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

// Whatever goes wrong on tunerd's side, the job runs.
void WarnUnlessOk(const absl::Status& status, absl::string_view consequence,
                  Console& out) {
  if (status.ok()) return;
  out.Note(absl::StrCat("tunerd: ", status.message(), "; ", consequence));
}

bool HasMark(const JobFolder& folder, const char* mark) {
  return PathExists(folder.path() + "/" + mark);
}

// Reads the job's log. Fails if the log cannot tell whether the job ran
// convolutions. If this is itself the job of another `tunerctl run`, the
// records are also added to that one's log.
absl::StatusOr<std::vector<job::Record>> RecordsOf(
    const JobFolder& folder, const ClientSettings& settings) {
  const std::string& outer_folder = settings.job_dir;
  if (folder.path().empty()) return absl::NotFoundError("the job has no log");
  for (const char* mark : {kBypassedMark, kLogFullMark}) {
    if (HasMark(folder, mark)) MarkJob(outer_folder.c_str(), mark);
  }
  ASSIGN_OR_RETURN(std::vector<job::Record> records, ReadJobLog(folder.path()));
  for (const job::Record& r : records) JobLog(outer_folder).Append(r);
  if (!records.empty()) return records;
  if (settings.disabled) {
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
    flags.Parsed("--on-miss", "ACTION", variables_[kOnMissVariable],
                 CheckSetting<ParseOnMiss>,
                 "wait for a quick sweep (the default), background or skip");
    flags.Parsed("--max-wait", "SECONDS", variables_[kMaxWaitVariable],
                 CheckSetting<ParseMaxWait>,
                 "For all of the job's waits together. Default: 60");
    flags.Parsed("--frozen", "FILE", variables_[kFrozenVariable], ParseFileName,
                 "Serve this export alone, and name each miss");
    flags.Switch("--no-rewrites", no_rewrites_,
                 "Run cuDNN's plain kernels only");
    flags.Switch("--exact-sizes", exact_sizes_,
                 "Take no kernel that was tuned at another input size");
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
    if (no_rewrites_) variables_[kNoRewritesVariable] = "1";
    if (exact_sizes_) variables_[kExactSizesVariable] = "1";
    const auto given = [this](const char* name) {
      return !variables_[name].empty();
    };
    if (given(kFrozenVariable) &&
        (given(kOnMissVariable) || given(kMaxWaitVariable))) {
      return absl::InvalidArgumentError(
          "a frozen job never sweeps, so --frozen takes no --on-miss or "
          "--max-wait");
    }
    // The job's own processes warn of bad variables.
    settings_ = ParseClientSettings(variables_).settings;
    ASSIGN_OR_RETURN(const ProcessExit exit, RunJob(globals, out));
    if (exit.signal != 0) DieOf(exit.signal);
    return static_cast<Exit>(exit.code);
  }

 private:
  absl::StatusOr<ProcessExit> RunJob(const Globals& globals, Console& out) {
    JobProcess process;
    JobFolder folder;
    RETURN_IF_ERROR(Prepare(globals, folder, out));
    ASSIGN_OR_RETURN(ProcessExit exit, process.Run(job_));

    const auto records = RecordsOf(folder, settings_);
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
    if (!settings_.frozen.empty()) return PrepareFrozen(folder, out);
    const absl::StatusOr<std::string> socket =
        JobSocket(globals, StartLimit(settings_.WaitBudget()));
    if (absl::IsInvalidArgument(socket.status())) return socket.status();
    const absl::StatusOr<std::string> preload =
        socket.ok() ? PreloadList() : socket;
    WarnUnlessOk(preload.status(), "running the job without tunerd", out);
    if (!preload.ok()) return absl::OkStatus();

    WarnUnlessOk(folder.Create(), "there will be no summary", out);
    ExportJobEnvironment(variables_, *preload, *socket, folder);
    return absl::OkStatus();
  }

  // A fault does keep a frozen job from starting, because the job would
  // otherwise run on other kernels than those asked for.
  absl::Status PrepareFrozen(JobFolder& folder, Console& out) const {
    RETURN_IF_ERROR(folder.Create());
    const std::string copy = folder.path() + "/frozen.jsonl";
    ASSIGN_OR_RETURN(const size_t answers, CopyExport(settings_.frozen, copy));
    if (answers == 0) {
      out.Note(
          absl::StrCat("tunerd: ", settings_.frozen,
                       " has no entry or pin; every convolution will miss"));
    }
    ASSIGN_OR_RETURN(const std::string preload, PreloadList());
    ExportFrozenJobEnvironment(variables_, preload, copy, folder);
    return absl::OkStatus();
  }

  void Summarize(const std::vector<job::Record>& records,
                 const Globals& globals, Console& out) const {
    if (!settings_.frozen.empty()) {
      for (const auto& line : MissLines(records)) out.Note("tunerd: " + line);
    }
    out.Note("tunerd: " + SummaryLine(records));
    if (!settings_.frozen.empty()) return;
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
  VariableValues variables_;  // The flags that the job gets as variables.
  ClientSettings settings_;   // What the job will make of its variables.
  std::string shapes_;
  bool no_rewrites_ = false;
  bool exact_sizes_ = false;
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
