#include "tuner/measure/session.h"

#include <algorithm>

#include "base/status.h"
#include "conv/key.h"
#include "conv/select.h"

namespace tunerd {
namespace {

// More crashes than this in one sweep point to the GPU or the driver. The sweep
// then fails, because banning every kernel would spoil the entry for good.
constexpr int kMaxCrashes = 8;

// Enough to make a CUDA context, or to free memory, on a busy machine.
constexpr absl::Duration kHousekeepingTimeout = absl::Seconds(60);

bool EndedWorker(const absl::Status& status) {
  return absl::IsAborted(status) || absl::IsDeadlineExceeded(status);
}

bool CostsStepAlone(const absl::Status& status) {
  return EndedWorker(status) || absl::IsUnimplemented(status) ||
         absl::IsResourceExhausted(status) || absl::IsInternal(status);
}

}  // namespace

SweepSession::SweepSession(Runner& runner, const v1::Key& key,
                           const SweepOptions& options)
    : runner_(runner),
      key_(key),
      options_(options),
      allowed_(options.deadline + ExplorationBudget(options)),
      deadline_(runner.Now() + allowed_) {
  const auto ban = [this](const v1::Failure& failure) {
    if (!IsLasting(failure.cause()) ||
        by_choice_.contains(ChoiceKey(failure.choice()))) {
      return;
    }
    Trial& trial = Add(failure.choice());
    trial.failure = failure;
    trial.failed_before = true;
  };
  if (options.incumbent)
    std::ranges::for_each(options.incumbent->failures(), ban);
  if (options.unstored_failures != nullptr) {
    std::ranges::for_each(*options.unstored_failures, ban);
  }
}

bool SweepSession::CanTryMore() const {
  // Verifying what has run takes about as long again.
  return status_.ok() && runner_.Now() < deadline_ - options_.deadline / 2;
}

void SweepSession::Open() {
  if (open_ || !status_.ok()) return;
  worker::Step step;
  *step.mutable_open()->mutable_problem() = problem();
  step.mutable_open()->set_reserve_bytes(options_.reserve_bytes);
  step.mutable_open()->set_fraction(options_.memory_fraction);
  const absl::StatusOr<worker::Result> result =
      runner_.Do(step, std::min(kHousekeepingTimeout, allowed_));
  status_ = result.status();
  if (!status_.ok()) return;
  open_ = true;
  memory_ = result->memory();
  opened_at_ = std::min(opened_at_, runner_.Now());
}

worker::Memory SweepSession::Close() {
  if (!open_) return {};
  open_ = false;
  worker::Step step;
  step.mutable_close();
  const absl::StatusOr<worker::Result> result =
      runner_.Do(step, kHousekeepingTimeout);
  return result.ok() ? result->memory() : worker::Memory();
}

absl::StatusOr<worker::Result> SweepSession::Do(const worker::Step& step,
                                                absl::Duration expected,
                                                absl::Duration patience) {
  // Blame() ignores this code, so no kernel is blamed for the deadline.
  const absl::Status late = absl::OutOfRangeError("the deadline has passed");
  if (runner_.Now() >= deadline_) {
    cut_short_ = true;
    return late;
  }
  Open();
  if (!status_.ok()) return absl::CancelledError();

  const absl::Duration wanted =
      std::min(options_.candidate_timeout + 3 * expected, patience);
  const absl::Duration left = deadline_ - runner_.Now();
  absl::StatusOr<worker::Result> result =
      runner_.Do(step, std::min(wanted, left));
  if (result.ok()) return result;

  const absl::Status& error = result.status();
  if (EndedWorker(error) || absl::IsCancelled(error)) open_ = false;
  if (absl::IsUnimplemented(error)) refusal_ = std::string(error.message());
  if (!CostsStepAlone(error) ||
      (absl::IsAborted(error) && ++crashes_ > kMaxCrashes)) {
    status_ = error;
  }
  if (absl::IsDeadlineExceeded(error) && left < wanted) {
    cut_short_ = true;
    return late;
  }
  return result;
}

std::optional<std::vector<worker::Offer>> SweepSession::List(
    worker::List::Source source, v1::DataType compute_type, bool fma) {
  worker::Step step;
  step.mutable_list()->set_source(source);
  step.mutable_list()->set_compute_type(compute_type);
  step.mutable_list()->set_fma(fma);
  const absl::StatusOr<worker::Result> result = Do(step);
  if (!result.ok()) return std::nullopt;
  std::vector<worker::Offer> offers;
  for (const worker::Offer& offer : result->offers().offers()) {
    if (!offer.notes().down_converts() &&
        FindDenial(key_, offer.choice(), options_.denials) == nullptr) {
      offers.push_back(offer);
    }
  }
  return offers;
}

Trial& SweepSession::Add(const v1::Choice& choice) {
  Trial& trial = storage_.emplace_back();
  *trial.candidate.mutable_choice() = choice;
  trials_.push_back(&trial);
  by_choice_[ChoiceKey(choice)] = &trial;
  return trial;
}

Trial& SweepSession::Try(const v1::Choice& choice, absl::Duration patience) {
  if (const auto it = by_choice_.find(ChoiceKey(choice));
      it != by_choice_.end()) {
    return *it->second;
  }
  Trial& trial = Add(choice);
  if (FindDenial(key_, choice, options_.denials) != nullptr) return trial;
  if (!CanTryMore()) {
    cut_short_ = true;
    return trial;
  }

  worker::Step step;
  *step.mutable_run() = choice;
  const absl::StatusOr<worker::Result> result = Do(step, {}, patience);
  if (!result.ok()) {
    if (!absl::IsUnimplemented(result.status())) Blame(trial, result.status());
    if (absl::IsDeadlineExceeded(result.status()) &&
        patience < options_.candidate_timeout) {
      trial.failure->set_cause(v1::Failure::CAUSE_TIME_OUT);
    }
    return trial;
  }
  const worker::FirstRun& run = result->first_run();
  disturbed_ |= run.disturbed();
  trial.candidate.set_workspace_bytes(run.workspace_bytes());
  *trial.candidate.mutable_notes() = run.notes();
  trial.first_us = run.gpu_us();
  trial.slack_us = run.slack_us();
  trial.ran = run.gpu_us() > 0 && !run.notes().down_converts();
  if (run.has_failure()) Reject(trial, run.failure());
  return trial;
}

void SweepSession::Blame(Trial& trial, const absl::Status& error) {
  if (!CostsStepAlone(error)) return;
  v1::Failure failure;
  failure.set_cause(absl::IsAborted(error)            ? v1::Failure::CAUSE_CRASH
                    : absl::IsDeadlineExceeded(error) ? v1::Failure::CAUSE_HANG
                    : absl::IsResourceExhausted(error)
                        ? v1::Failure::CAUSE_NO_MEMORY
                        : v1::Failure::CAUSE_EXECUTION_ERROR);
  failure.set_detail(std::string(error.message()));
  Reject(trial, failure);
}

void SweepSession::Reject(Trial& trial, const v1::Failure& failure) {
  trial.failure = failure;
  *trial.failure->mutable_choice() = trial.candidate.choice();
  // An overrun may have damaged the inputs, and later kernels would be blamed.
  // The next step opens the problem again.
  if (failure.cause() == v1::Failure::CAUSE_OVERRUN) Close();
}

void SweepSession::Time(absl::Span<Trial* const> batch, int rounds) {
  std::vector<Trial*> usable;
  std::ranges::copy_if(batch, std::back_inserter(usable), &Trial::usable);
  if (usable.empty()) return;
  if (!CanTryMore()) {
    cut_short_ = true;
    return;
  }
  if (usable.size() > 1 && TimeTogether(usable, rounds).ok()) return;
  // Time each kernel alone, so that an error can be blamed on one of them.
  for (Trial* trial : usable) Blame(*trial, TimeTogether({trial}, rounds));
}

std::vector<Samples> SweepSession::Sample(absl::Span<Trial* const> batch,
                                          int rounds) {
  if (!CanTryMore()) return {};
  absl::StatusOr<std::vector<Samples>> fresh = SampleTogether(batch, rounds);
  if (!fresh.ok()) {
    // Time each kernel alone, to find the one that failed.
    for (Trial* trial : batch) Time({trial}, 1);
    return {};
  }
  const bool whole = std::ranges::all_of(*fresh, [&](const Samples& samples) {
    return std::ssize(samples) == rounds;
  });
  return whole ? *std::move(fresh) : std::vector<Samples>();
}

absl::Status SweepSession::TimeTogether(absl::Span<Trial* const> batch,
                                        int rounds) {
  ASSIGN_OR_RETURN(const std::vector<Samples> fresh,
                   SampleTogether(batch, rounds));
  for (size_t i = 0; i < batch.size(); ++i) batch[i]->samples.Add(fresh[i]);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Samples>> SweepSession::SampleTogether(
    absl::Span<Trial* const> batch, int rounds) {
  worker::Step step;
  worker::Time& time = *step.mutable_time();
  time.set_rounds(rounds);
  // A kernel's first run counts as one warm-up run.
  if (!std::ranges::all_of(batch, &Trial::timed)) {
    time.set_warmup(std::max(options_.warmup - 1, 0));
  }
  double round_us = 0;
  for (const Trial* trial : batch) {
    *time.add_choices() = trial->candidate.choice();
    round_us += trial->Time();
  }
  const absl::StatusOr<worker::Result> result =
      Do(step, absl::Microseconds(round_us * (rounds + time.warmup())));
  if (!result.ok()) return result.status();
  const worker::Timings& timings = result->timings();
  if (timings.samples_size() != time.choices_size()) {
    return absl::InternalError("the worker timed other kernels than asked");
  }
  disturbed_ |= timings.disturbed();

  std::vector<Samples> samples(batch.size());
  for (int i = 0; i < timings.samples_size(); ++i) {
    const worker::Samples& fresh = timings.samples(i);
    if (fresh.gpu_us().empty()) continue;
    Trial& trial = *batch[i];
    trial.host_us = trial.timed()
                        ? std::min<double>(trial.host_us, fresh.host_us())
                        : fresh.host_us();
    samples[i].Add(fresh.gpu_us());
  }
  return samples;
}

void SweepSession::Verify(Trial& trial) {
  if (!trial.usable() || trial.candidate.has_check()) return;
  worker::Step step;
  *step.mutable_verify() = trial.candidate.choice();
  const absl::StatusOr<worker::Result> result =
      Do(step, absl::Microseconds(2 * trial.Time()));
  if (result.ok() && result->verdict().has_failure()) {
    Reject(trial, result->verdict().failure());
  } else if (result.ok()) {
    *trial.candidate.mutable_check() = result->verdict().check();
  } else if (absl::IsUnimplemented(result.status())) {
    trial.ran = false;
  } else {
    Blame(trial, result.status());
  }
}

std::optional<v1::Plan> SweepSession::Serialize(const Trial& trial) {
  worker::Step step;
  *step.mutable_serialize() = trial.candidate.choice();
  const absl::StatusOr<worker::Result> result = Do(step);
  if (!result.ok()) return std::nullopt;
  return result->plan();
}

}  // namespace tunerd
