// tunerctl run: runs a job whose convolutions are answered by tunerd. Its flags
// reach the job as environment variables, which environment.cc sets.

#include "client/ctl/command.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/periodic.h"
#include "base/text.h"
#include "client/ctl/run/advice.h"
#include "client/ctl/run/deferred_sweeps.h"
#include "client/ctl/run/environment.h"
#include "client/ctl/run/job_words.h"
#include "client/ctl/run/process.h"
#include "client/ctl/run/savings_reporter.h"
#include "client/ctl/run/shapes.h"
#include "client/ctl/run/summary.h"
#include "client/job/job_log.h"
#include "client/job/messages.h"
#include "client/job/settings.h"
#include "client/job/variables.h"
#include "client/job/wait_ledger.h"
#include "host/files.h"
#include "host/user_daemon.h"

namespace tunerd::ctl {
namespace {

// A long job's savings then fall on the right days, and a kill loses little.
constexpr absl::Duration kSavingsInterval = absl::Minutes(10);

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

void NoteAll(const std::vector<std::string>& lines, Console& out) {
  for (const std::string& line : lines) {
    if (!line.empty()) out.Note("tunerd: " + line);
  }
}

Record SummaryRecord(const JobSummary& summary,
                     const std::vector<TuningAdvice>& advice, bool complete) {
  std::vector<std::string> commands;
  commands.reserve(advice.size());
  for (const TuningAdvice& each : advice)
    commands.push_back(each.FullCommand());
  Record record = summary.ToRecord();
  record.emplace_back("complete", complete);
  record.emplace_back("tune_command",
                      TextCell(absl::StrJoin(commands, " && ")));
  record.emplace_back("uncounted", uint64_t{summary.UncountedCases()});
  return record;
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
  if (!outer_folder.empty()) {
    std::vector<job::Record> forwarded = records;
    // This run alone decides about its job's deferred sweeps.
    for (job::Record& record : forwarded) record.clear_sweep_deferred();
    JobLog(outer_folder).AppendAll(forwarded);
  }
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
  explicit RunCommand(JobWords words) : words_(std::move(words)) {}

  Help Declare(const Flags& flags) override {
    flags.Parsed("--on-miss", "ACTION", variables_[kOnMissVariable],
                 CheckSetting<ParseOnMiss>,
                 "wait for a quick sweep (the default), background or skip");
    flags.Parsed("--max-wait", "SECONDS", variables_[kMaxWaitVariable],
                 CheckSetting<ParseMaxWait>,
                 "For all waits for sweeps together. Default: 60");
    flags.Parsed("--frozen", "FILE", variables_[kFrozenVariable], ParseFileName,
                 "Serve this export alone, and name each miss");
    flags.Switch("--strict", strict_, "With --frozen: a miss fails the job");
    flags.Parsed("--max-workspace", "SIZE", variables_[kMaxWorkspaceVariable],
                 CheckSetting<ParseMaxWorkspace>,
                 "Serve no kernel that needs more, such as 256MiB");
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
             "run --on-miss skip --save-shapes job.csv -- torchrun train.py"},
            "-- COMMAND [ARGUMENT...]"};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    if (words_.lacks_dashes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "put -- before ", Quoted(words_.job.front()),
          ", so that the job's flags are not taken for tunerctl's, as in: "
          "tunerctl run -- python train.py"));
    }
    if (words_.job.empty()) {
      return absl::InvalidArgumentError(
          "name the job after --, as in: tunerctl run -- python train.py");
    }
    if (no_rewrites_) variables_[kNoRewritesVariable] = "1";
    if (exact_sizes_) variables_[kExactSizesVariable] = "1";
    if (strict_) variables_[kStrictVariable] = "1";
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
    if (strict_ && settings_.frozen.empty()) {
      return absl::InvalidArgumentError(
          "--strict needs --frozen FILE: it fails a job that runs a "
          "convolution which that file lacks");
    }
    JobProcess process;
    ASSIGN_OR_RETURN(const ProcessExit exit, RunJob(process, globals, out));
    if (exit.signal != 0) DieOf(exit.signal);
    if (exit.ok() && !sweeps_.empty()) {
      process.SucceedOnSignal();
      Sweep(globals, out);
    }
    return static_cast<Exit>(exit.code);
  }

 private:
  absl::StatusOr<ProcessExit> RunJob(JobProcess& process,
                                     const Globals& globals, Console& out) {
    JobFolder folder;
    RETURN_IF_ERROR(Prepare(globals, folder, out));
    const absl::Time start = Clock::Steady().Now();
    std::optional<Periodic> reports(std::in_place, kSavingsInterval, [&] {
      if (folder.path().empty()) return;
      const auto so_far = ReadJobLog(folder.path());
      if (so_far.ok()) ReportSavings(*so_far).IgnoreError();
    });
    ASSIGN_OR_RETURN(ProcessExit exit, process.Run(words_.job));
    const absl::Duration duration = Clock::Steady().Now() - start;
    reports.reset();
    failed_ = exit.code > 0 && !process.signalled();

    const auto records = RecordsOf(folder, settings_);
    if (records.ok()) {
      WarnUnlessOk(ReportSavings(*records),
                   "`tunerctl savings` may lack this run", out);
      wait_left_ = settings_.WaitBudget() - WaitLedger(folder.path()).Spent();
      // A job that was told to stop may succeed, but should not linger.
      if (exit.ok() && !process.signalled() &&
          wait_left_ > absl::ZeroDuration()) {
        sweeps_ = DeferredSweeps(*records);
      }
    }
    const bool done = Conclude(records, folder, exit, duration, globals, out);
    if (!done && exit.ok()) exit.code = static_cast<int>(Exit::kFailed);
    return exit;
  }

  // Silent for scripts, whose summary must end standard error.
  void Sweep(const Globals& globals, Console& out) const {
    const bool for_people = globals.format == Format::kTable;
    if (for_people) {
      out.Note(absl::StrCat("tunerd: tuning ",
                            Counted(sweeps_.size(), "case", "cases"),
                            " for the next run"));
    }
    const absl::Status swept = RunSweeps(sweeps_, wait_left_);
    if (for_people) WarnUnlessOk(swept, "the next run may still miss", out);
  }

  absl::Status ReportSavings(const std::vector<job::Record>& records) {
    // An outer `tunerctl run` gets these records too, and reports them.
    if (!settings_.job_dir.empty()) return absl::OkStatus();
    return savings_.Report(records);
  }

  // Says what became of the job. Returns false if a flag's promise is not kept.
  bool Conclude(const absl::StatusOr<std::vector<job::Record>>& records,
                const JobFolder& folder, const ProcessExit& exit,
                absl::Duration duration, const Globals& globals,
                Console& out) const {
    const bool not_run = exit.code == 126 || exit.code == 127;
    const bool has_summary = records.ok() && (!not_run || !records->empty());
    const bool for_people = globals.format == Format::kTable;
    JobSummary summary;
    std::vector<TuningAdvice> advice;
    if (has_summary) {
      summary = JobSummary::Of(*records, duration);
      advice = Advise(*records, globals, out);
      if (!settings_.frozen.empty()) NoteAll(MissLines(*records), out);
      if (for_people) Summarize(summary, advice, out);
    }
    const bool complete = records.ok() && NoteGaps(folder, out);
    if (!records.ok() && !folder.path().empty() && shapes_.empty()) {
      WarnUnlessOk(records.status(), "there is no summary", out);
    }
    const bool saved = shapes_.empty() || Save(records, exit, out);
    // The job may have caught its error, or have used the C++ library.
    const bool too_loose =
        settings_.strict && (summary.misses > 0 || !complete);
    if (too_loose && exit.ok()) {
      out.Note("tunerd: --strict: not every convolution was served from " +
               settings_.frozen);
    }
    // Standard output is the job's, so this ends standard error.
    if (!for_people && has_summary) {
      NoteRecord(globals.format, SummaryRecord(summary, advice, complete), out);
    }
    return saved && !too_loose;
  }

  bool Save(const absl::StatusOr<std::vector<job::Record>>& records,
            const ProcessExit& exit, Console& out) const {
    absl::Status saved = records.status();
    if (saved.ok()) {
      saved = records->empty() && !exit.ok()
                  ? absl::AbortedError("the job failed before any convolution")
                  : SaveShapes(*records, shapes_);
    }
    WarnUnlessOk(saved, "the shapes are not saved", out);
    return saved.ok();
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

  std::vector<TuningAdvice> Advise(const std::vector<job::Record>& records,
                                   const Globals& globals, Console& out) const {
    if (!settings_.frozen.empty()) return {};
    const auto advice = TuningAdvice::For(records, globals);
    WarnUnlessOk(advice.status(), "the shapes to tune are not saved", out);
    return advice.value_or(std::vector<TuningAdvice>());
  }

  void Summarize(const JobSummary& summary,
                 const std::vector<TuningAdvice>& advice, Console& out) const {
    NoteAll({summary.CountsLine(), summary.GainLine()}, out);
    NoteAll(summary.UncountedLines(), out);
    // A frozen job's misses have been named one by one.
    if (settings_.frozen.empty()) NoteAll(summary.MissCauseLines(), out);
    NoteAll(summary.ProvisionalLines(), out);
    // A failed job's own error explains more than a hint would.
    NoteAll({summary.OtherLayoutLine(), failed_ ? "" : summary.UnseenLine()},
            out);
    for (const TuningAdvice& each : advice) {
      const bool first = !failed_ && each.TakeFirstTurn();
      if (first) NoteAll({summary.DepthwiseLine()}, out);
      // Nothing else will tune deferred cases that this run leaves.
      if (!first && !(each.deferred() && sweeps_.empty())) continue;
      out.Note(absl::StrCat("tunerd: to tune ",
                            Counted(each.cases(), "case", "cases"),
                            " deeply, run: ", each.ShortCommand()));
    }
  }

  // Returns whether the log is complete.
  bool NoteGaps(const JobFolder& folder, Console& out) const {
    const std::string consequence = absl::StrCat(
        "; the counts", shapes_.empty() ? "" : " and the saved shapes",
        " are incomplete");
    if (HasMark(folder, kLogFullMark)) {
      out.Note("tunerd: the job's log is full" + consequence);
    } else if (HasMark(folder, kBypassedMark)) {
      out.Note("tunerd: part of the job did not use tunerd" + consequence);
    } else {
      return true;
    }
    return false;
  }

  const JobWords words_;
  VariableValues variables_;  // The flags that the job gets as variables.
  ClientSettings settings_;   // What the job will make of its variables.
  SavingsReporter savings_;
  std::vector<job::Record> sweeps_;  // Those that are to follow the job.
  absl::Duration wait_left_;
  bool failed_ = false;  // The job ended in an error, and was not told to stop.
  std::string shapes_;
  bool strict_ = false;
  bool no_rewrites_ = false;
  bool exact_sizes_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand(int& argc, const char* const* argv) {
  JobWords words = FindJobWords({argv, argv + argc});
  argc = static_cast<int>(words.own_words);
  return std::make_unique<RunCommand>(std::move(words));
}

}  // namespace tunerd::ctl
