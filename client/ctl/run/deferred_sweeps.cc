#include "client/ctl/run/deferred_sweeps.h"

#include <set>
#include <string>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/proto_time.h"
#include "base/status.h"
#include "client/ctl/run/route.h"
#include "client/rpc/connection.h"
#include "conv/key.h"

namespace tunerd::ctl {
namespace {

// About a hundred cases then fit the default --max-wait.
constexpr absl::Duration kBudget = absl::Milliseconds(300);

absl::Status Tune(const job::Record& sweep, absl::Duration timeout) {
  v1::TuneRequest request;
  *request.mutable_caller()->mutable_cudnn() = sweep.cudnn();
  *request.add_problems() = sweep.problem();
  request.set_effort(v1::EFFORT_DEEP);
  *request.mutable_budget() = ToProto(kBudget);
  // Left to itself, XLA would have timed these.
  request.set_try_all_of_mode_b(true);
  v1::Decision decision;
  RETURN_IF_ERROR(
      Connection(sweep.socket())
          .Tune(request, timeout, [&](const v1::TuneResponse& step) {
            decision = step.decision();
          }));
  return decision.has_pick() ? absl::OkStatus()
                             : absl::UnavailableError(decision.message());
}

}  // namespace

std::vector<job::Record> DeferredSweeps(absl::Span<const job::Record> log) {
  std::vector<job::Record> sweeps;
  std::set<std::tuple<std::string, std::string, std::string>> seen;
  for (const job::Record& record : log) {
    if (!record.sweep_deferred()) continue;
    const std::tuple key(record.socket(), record.cudnn().dir(),
                         ProblemKey(record.problem()));
    if (seen.insert(key).second) sweeps.push_back(record);
  }
  return sweeps;
}

absl::Status RunSweeps(absl::Span<const job::Record> sweeps,
                       absl::Duration max_wait) {
  const absl::Time deadline = Clock::Steady().Now() + max_wait;
  size_t left = sweeps.size();
  absl::Status cause;
  for (const job::Record& sweep : sweeps) {
    if (const absl::Status reached = EnsureListening(sweep); !reached.ok()) {
      cause = reached;
      break;
    }
    const absl::Status tuned = Tune(sweep, deadline - Clock::Steady().Now());
    if (absl::IsDeadlineExceeded(tuned)) {
      cause = absl::DeadlineExceededError("--max-wait is used up");
      break;
    }
    if (tuned.ok()) --left;
    cause.Update(tuned);
  }
  if (cause.ok()) return cause;
  return {cause.code(), absl::StrCat(left, " of ", sweeps.size(),
                                     " not tuned: ", cause.message())};
}

}  // namespace tunerd::ctl
