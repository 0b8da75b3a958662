#include "client/ctl/flags/request_flags.h"

#include "base/proto_time.h"
#include "base/text.h"
#include "base/units.h"
#include "conv/names.h"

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
  // Appending "s" to "5m" would turn minutes into milliseconds.
  const absl::Duration budget =
      ParseTime(text).value_or(bare.value_or(absl::ZeroDuration()));
  if (budget > absl::ZeroDuration()) return budget;
  return absl::InvalidArgumentError(
      Quoted(text) + " is not a number of seconds above 0 and up to 3600");
}

}  // namespace

void ConstraintFlags::Declare(const Flags& flags) {
  flags.Parsed("--max-workspace", "SIZE", max_workspace_, ParseBytes,
               "Only kernels that need no more, such as 256MiB");
  flags.Switch("--deterministic", deterministic_,
               "Only kernels that repeat bit for bit");
  flags.Switch("--no-tf32", no_tf32_, "No kernel that rounds f32 to TF32");
  flags.Switch("--allow-f32-compute", allow_f32_compute_,
               "f32 arithmetic may replace --compute f16");
}

v1::DecideRequest ConstraintFlags::Request() const {
  v1::DecideRequest request;
  request.set_on_miss(v1::ON_MISS_SKIP);
  v1::Constraints& constraints = *request.mutable_constraints();
  if (max_workspace_) constraints.set_max_workspace_bytes(*max_workspace_);
  constraints.set_deterministic(deterministic_);
  constraints.set_no_tf32(no_tf32_);
  constraints.set_allow_f32_compute(allow_f32_compute_);
  return request;
}

void EffortFlags::Declare(const Flags& flags) {
  flags.Parsed("--effort", "EFFORT", effort_, ParseEffort,
               "quick (the default) or deep");
  flags.Parsed("--budget", "SECONDS", budget_, ParseBudget,
               "For each case's deep search; implies deep");
}

absl::StatusOr<v1::TuneRequest> EffortFlags::Request() const {
  if (budget_ && effort_ == v1::EFFORT_QUICK) {
    return absl::InvalidArgumentError("--budget is for --effort deep");
  }
  v1::TuneRequest request;
  request.set_effort(
      effort_.value_or(budget_ ? v1::EFFORT_DEEP : v1::EFFORT_QUICK));
  if (budget_) *request.mutable_budget() = ToProto(*budget_);
  request.mutable_constraints()->set_allow_f32_compute(true);
  return request;
}

}  // namespace tunerd::ctl
