// tunerctl query: what a client would be served now.

#include "client/ctl/access/batches.h"
#include "client/ctl/access/daemons.h"
#include "client/ctl/command.h"
#include "client/ctl/flags/case_flags.h"
#include "client/ctl/flags/request_flags.h"
#include "client/ctl/output/results.h"

namespace tunerd::ctl {
namespace {

class QueryCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    cases_.Declare(flags);
    cudnn_.Declare(flags);
    constraints_.Declare(flags);
    flags.Switch("--nearest", nearest_,
                 "Answer an untuned size from the nearest tuned one");
    return {"query",
            "Show the stored kernel of each case; never tunes",
            {"query examples/resnet50.csv --max-workspace 256MiB",
             "query --dtype f32 --input 8x80x128 --out-channels 512 --kernel 7 "
             "\\\n                 --pass fwd --no-tf32 --format json"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    ASSIGN_OR_RETURN(const std::vector<Case> cases, cases_.Load(out));
    ASSIGN_OR_RETURN(const TunerClient tuner,
                     ConnectTuner(globals, cudnn_, out));
    v1::DecideRequest request = constraints_.Request();
    request.set_want_nearest(nearest_);
    ASSIGN_OR_RETURN(const std::vector<Answer> answers,
                     DecideAll(tuner, request, cases));
    const auto writer = ResultWriter::Create(globals.format, out);
    size_t nearest = 0, misses = 0, errors = 0;
    for (size_t i = 0; i < cases.size(); ++i) {
      writer->Write(cases[i], answers[i]);
      const v1::Outcome outcome = answers[i].decision.outcome();
      if (outcome == v1::OUTCOME_NEAREST) ++nearest;
      if (outcome == v1::OUTCOME_MISS) ++misses;
      if (outcome == v1::OUTCOME_ERROR) ++errors;
    }
    out.Summary(absl::StrCat(
        Counted(cases.size() - nearest - misses - errors, "hit", "hits"), ", ",
        nearest_ ? absl::StrCat(nearest, " nearest, ") : "",
        Counted(misses, "miss", "misses"),
        errors > 0 ? ", " + Counted(errors, "error", "errors") : ""));
    if (errors > 0) return Exit::kFailed;
    return misses > 0 ? Exit::kMiss : Exit::kDone;
  }

 private:
  CaseFlags cases_;
  CudnnChoice cudnn_;
  ConstraintFlags constraints_;
  bool nearest_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeQueryCommand() {
  return std::make_unique<QueryCommand>();
}

}  // namespace tunerd::ctl
