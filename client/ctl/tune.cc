// tunerctl tune: sweeps the cases that lack an entry.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/proto_time.h"
#include "client/ctl/batches.h"
#include "client/ctl/case_flags.h"
#include "client/ctl/command.h"
#include "client/ctl/daemons.h"
#include "client/ctl/results.h"
#include "client/ctl/tables.h"
#include "conv/names.h"
#include "conv/text.h"
#include "conv/units.h"

namespace tunerd::ctl {
namespace {

absl::StatusOr<v1::Effort> ParseEffort(absl::string_view text) {
  for (const v1::Effort effort : {v1::EFFORT_QUICK, v1::EFFORT_DEEP}) {
    if (text == Name(effort)) return effort;
  }
  return absl::InvalidArgumentError(Quoted(text) + " is not quick or deep");
}

absl::StatusOr<absl::Duration> ParseBudget(absl::string_view text) {
  const absl::StatusOr<absl::Duration> bare =
      ParseTime(absl::StrCat(text, "s"));
  // With an s added, "5m" would be milliseconds.
  const absl::Duration budget =
      ParseTime(text).value_or(bare.value_or(absl::ZeroDuration()));
  if (budget > absl::ZeroDuration()) return budget;
  return absl::InvalidArgumentError(Quoted(text) +
                                    " is not a number of seconds above 0");
}

void WriteCases(absl::Span<const Case> cases, Format format, Console& out) {
  if (format == Format::kTable) return WriteCaseTable(cases, out);
  RecordWriter writer(format, CaseRecord({}), out);
  for (const Case& c : cases) writer.Write(CaseRecord(c));
}

std::string Summarize(absl::Span<const Answer> answers, absl::Duration time) {
  size_t swept = 0, unanswered = 0, gains = 0;
  double log_sum = 0;
  for (const Answer& answer : answers) {
    if (answer.decision.outcome() == v1::OUTCOME_SWEPT) ++swept;
    if (!answer.decision.has_pick()) ++unanswered;
    if (const std::optional<double> gain = Gain(answer.decision)) {
      log_sum += std::log(*gain);
      ++gains;
    }
  }
  std::string summary =
      absl::StrCat(swept, " swept, ",
                   Counted(answers.size() - swept - unanswered, "hit", "hits"));
  if (unanswered > 0)
    absl::StrAppend(&summary, ", ", unanswered, " unanswered");
  absl::StrAppend(&summary, " in ", FormatTime(time));
  if (gains > 0) {
    absl::StrAppendFormat(&summary, "; gain %.2fx (geometric mean)",
                          std::exp(log_sum / static_cast<double>(gains)));
  }
  return summary;
}

class TuneCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    cases_.Declare(flags);
    cudnn_.Declare(flags);
    flags.Parsed("--effort", "EFFORT", effort_, ParseEffort,
                 "quick (the default) or deep");
    flags.Parsed("--budget", "SECONDS", budget_, ParseBudget,
                 "For each case's deep search; implies deep");
    flags.Switch("--again", again_, "Sweep also what is known already");
    flags.Switch("--dry-run", dry_run_, "Only show the cases as understood");
    return {"tune",
            "Find and store the fastest kernels",
            {"tune examples/resnet50.csv",
             "tune layers.csv --pass fwd --effort deep --budget 5",
             "tune --dtype f16 --layout nhwc --input 32x64x56x56 \\\n"
             "                --out-channels 64 --kernel 3 --padding 1",
             "tune examples/resnet50.csv --device "
             "replay:examples/resnet50.replay"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    if (budget_ && effort_ == v1::EFFORT_QUICK) {
      return absl::InvalidArgumentError("--budget is for --effort deep");
    }
    ASSIGN_OR_RETURN(const std::vector<Case> cases, cases_.Load(out));
    if (dry_run_) {
      WriteCases(cases, globals.format, out);
      return Exit::kDone;
    }
    ASSIGN_OR_RETURN(const Tuner tuner, ConnectTuner(globals, cudnn_, out));
    const absl::Time start = Clock::Steady().Now();
    const std::vector<Answer> answers =
        TuneAll(tuner, Request(), cases, [&](size_t done, const Case& c) {
          out.ShowProgress(done, cases.size(),
                           Name(c.layer.pass) + " " + DescribeLayer(c));
        });
    const absl::Duration time = Clock::Steady().Now() - start;

    const auto writer = ResultWriter::Create(globals.format, out);
    for (size_t i = 0; i < cases.size(); ++i) {
      writer->Write(cases[i], answers[i]);
    }
    out.Note(Summarize(answers, time));
    const bool answered = std::ranges::all_of(
        answers, [](const Answer& a) { return a.decision.has_pick(); });
    return answered ? Exit::kDone : Exit::kFailed;
  }

 private:
  v1::TuneRequest Request() const {
    v1::TuneRequest request;
    request.set_effort(
        effort_.value_or(budget_ ? v1::EFFORT_DEEP : v1::EFFORT_QUICK));
    if (budget_) *request.mutable_budget() = ToProto(*budget_);
    request.set_again(again_);
    // Report the best that was found, as dump does.
    request.mutable_constraints()->set_allow_f32_compute(true);
    return request;
  }

  CaseFlags cases_;
  CudnnChoice cudnn_;
  std::optional<v1::Effort> effort_;
  std::optional<absl::Duration> budget_;
  bool again_ = false;
  bool dry_run_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeTuneCommand() {
  return std::make_unique<TuneCommand>();
}

}  // namespace tunerd::ctl
