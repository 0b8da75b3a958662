#include "tuner/measure/step_runner.h"

#include <algorithm>

namespace tunerd {
namespace {

// More crashes than this in one sweep point to the GPU or the driver. The sweep
// then fails, because banning every kernel would spoil the entry for good.
constexpr int kMaxCrashes = 8;
constexpr int kTolerableCrashes = 3;

// Enough to make a CUDA context, or to free memory, on a busy machine.
constexpr absl::Duration kHousekeepingTimeout = absl::Seconds(60);

bool EndedWorker(const absl::Status& status) {
  return absl::IsAborted(status) || absl::IsDeadlineExceeded(status);
}

bool MayBeKilledFromOutside(const absl::Status& status) {
  return absl::IsAborted(status) && !IsKernelFault(status);
}

}  // namespace

bool CostsStepAlone(const absl::Status& status) {
  return EndedWorker(status) || absl::IsUnimplemented(status) ||
         absl::IsResourceExhausted(status) || absl::IsInternal(status);
}

StepRunner::StepRunner(Runner& runner, const v1::Problem& problem,
                       const SweepOptions& options)
    : runner_(runner),
      problem_(problem),
      options_(options),
      allowed_(options.deadline + ExplorationBudget(options)),
      deadline_(runner.Now() + allowed_) {}

bool StepRunner::CanTryMore() const {
  // Verifying what has run takes about as long again.
  const absl::Duration needed =
      std::max(options_.deadline - timed_out_, absl::ZeroDuration()) / 2;
  return status_.ok() && runner_.Now() < deadline_ - needed;
}

bool StepRunner::CanRiskCrashes() const { return crashes_ < kTolerableCrashes; }

absl::Duration StepRunner::TimeoutFor(double expected_us) const {
  return options_.candidate_timeout + 3 * absl::Microseconds(expected_us);
}

void StepRunner::Open() {
  if (open_ || !status_.ok()) return;
  worker::Step step;
  *step.mutable_open()->mutable_problem() = problem_;
  step.mutable_open()->set_reserve_bytes(options_.reserve_bytes);
  step.mutable_open()->set_fraction(options_.memory_fraction);
  const absl::Duration timeout = std::min(kHousekeepingTimeout, allowed_);
  absl::StatusOr<worker::Result> result = runner_.Do(step, timeout);
  // A time-out is not tried again, because it has used up the sweep's time.
  if (MayBeKilledFromOutside(result.status()))
    result = runner_.Do(step, timeout);
  status_ = result.status();
  if (!status_.ok()) return;
  open_ = true;
  memory_ = result->memory();
  opened_at_ = std::min(opened_at_, runner_.Now());
}

worker::Memory StepRunner::Close() {
  if (!open_) return {};
  open_ = false;
  worker::Step step;
  step.mutable_close();
  const absl::StatusOr<worker::Result> result =
      runner_.Do(step, kHousekeepingTimeout);
  return result.ok() ? result->memory() : worker::Memory();
}

absl::StatusOr<worker::Result> StepRunner::Do(const worker::Step& step,
                                              absl::Duration timeout,
                                              bool may_be_slow) {
  absl::StatusOr<worker::Result> result = DoOnce(step, timeout);
  const absl::Status& error = result.status();
  if (MayBeKilledFromOutside(error) ||
      (absl::IsDeadlineExceeded(error) && !may_be_slow)) {
    return DoOnce(step, timeout);
  }
  return result;
}

absl::StatusOr<worker::Result> StepRunner::DoOnce(const worker::Step& step,
                                                  absl::Duration timeout) {
  // No kernel is blamed for this code.
  const absl::Status late = absl::OutOfRangeError("the deadline has passed");
  if (runner_.Now() >= deadline_) {
    cut_short_ = true;
    return late;
  }
  Open();
  if (!status_.ok()) return absl::CancelledError();

  const absl::Duration left = deadline_ - runner_.Now();
  absl::StatusOr<worker::Result> result =
      runner_.Do(step, std::min(timeout, left));
  if (result.ok()) return result;

  const absl::Status& error = result.status();
  if (EndedWorker(error) || absl::IsCancelled(error)) open_ = false;
  if (absl::IsUnimplemented(error)) refusal_ = std::string(error.message());
  if (!CostsStepAlone(error) ||
      (absl::IsAborted(error) && ++crashes_ > kMaxCrashes)) {
    status_ = error;
  }
  if (absl::IsDeadlineExceeded(error)) timed_out_ += timeout;
  if (absl::IsDeadlineExceeded(error) && left < timeout) {
    cut_short_ = true;
    return late;
  }
  return result;
}

}  // namespace tunerd
