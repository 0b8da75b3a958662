// tunerctl tune: sweeps the cases that lack an entry.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/units.h"
#include "client/ctl/access/batches.h"
#include "client/ctl/access/daemons.h"
#include "client/ctl/command.h"
#include "client/ctl/flags/case_flags.h"
#include "client/ctl/flags/request_flags.h"
#include "client/ctl/output/results.h"

namespace tunerd::ctl {
namespace {

std::string Summarize(absl::Span<const Answer> answers, absl::Duration time) {
  size_t swept = 0, unanswered = 0, rewritten = 0, gains = 0;
  double log_sum = 0;
  for (const Answer& answer : answers) {
    if (answer.decision.outcome() == v1::OUTCOME_SWEPT) ++swept;
    if (!answer.decision.has_pick()) ++unanswered;
    if (answer.decision.has_rewrite()) ++rewritten;
    if (const std::optional<double> gain =
            Gain(Served(answer.decision), answer.decision.baseline())) {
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
  if (rewritten > 0) {
    absl::StrAppend(&summary, ", with ",
                    Counted(rewritten, "rewrite", "rewrites"));
  }
  return summary;
}

class TuneCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    cases_.Declare(flags);
    cudnn_.Declare(flags);
    effort_.Declare(flags);
    flags.Switch("--for-xla", for_xla_,
                 "Also try all that JAX's own autotuning would");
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
    ASSIGN_OR_RETURN(v1::TuneRequest request, effort_.Request());
    request.set_again(again_);
    request.set_try_all_of_mode_b(for_xla_);
    ASSIGN_OR_RETURN(const std::vector<Case> cases, cases_.Load(out));
    if (dry_run_) {
      WriteCases(cases, globals.format, out);
      return Exit::kDone;
    }
    ASSIGN_OR_RETURN(const TunerClient tuner,
                     ConnectTuner(globals, cudnn_, out));
    const auto writer = ResultWriter::Create(globals.format, out);
    const absl::Time start = Clock::Steady().Now();
    const auto [answers, status] = TuneAll(tuner, request, cases, out,
                                           [&](size_t i, const Answer& answer) {
                                             writer->Write(cases[i], answer);
                                           });
    if (std::ranges::any_of(cases, BypassesCudnn, &Case::layer)) {
      out.Note(
          "PyTorch runs most depthwise layers that are channels first without "
          "cuDNN, so it will not see their gain");
    }
    out.Note(Summarize(answers, Clock::Steady().Now() - start));
    if (!status.ok()) out.Fault(status);
    return std::ranges::all_of(answers, HasPick) ? Exit::kDone : Exit::kFailed;
  }

 private:
  CaseFlags cases_;
  CudnnChoice cudnn_;
  EffortFlags effort_;
  bool again_ = false;
  bool for_xla_ = false;
  bool dry_run_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeTuneCommand() {
  return std::make_unique<TuneCommand>();
}

}  // namespace tunerd::ctl
