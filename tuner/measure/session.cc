#include "tuner/measure/session.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/units.h"
#include "conv/choice.h"
#include "conv/recipe.h"
#include "conv/select.h"
#include "tuner/measure/forecast.h"
#include "tuner/measure/parameters.h"

namespace tunerd {
namespace {

// Gives the trial a failure that bans nothing.
void NoteTooSlow(Trial& trial, std::string detail) {
  v1::Failure& failure = trial.failure.emplace();
  *failure.mutable_choice() = trial.candidate.choice();
  failure.set_cause(v1::Failure::CAUSE_TIME_OUT);
  failure.set_detail(std::move(detail));
}

bool IsTooSlow(const Trial& trial) {
  return trial.failure && trial.failure->cause() == v1::Failure::CAUSE_TIME_OUT;
}

void Postpone(Trial& trial, double forecast_us) {
  trial.forecast_us = forecast_us;
  NoteTooSlow(trial, "not run: slices of the problem put it at " +
                         FormatTime(absl::Microseconds(forecast_us)) +
                         " or more");
}

// The trials of the same engine as `choice`, on the same problem.
std::vector<Trial*> Siblings(std::vector<Trial*> trials,
                             const v1::Choice& choice) {
  const std::string recipe = RecipeKey(choice.rewrite().recipe());
  std::erase_if(trials, [&](const Trial* trial) {
    const v1::Choice& other = trial->candidate.choice();
    return KernelNumber(other) != KernelNumber(choice) ||
           RecipeKey(other.rewrite().recipe()) != recipe;
  });
  return trials;
}

}  // namespace

SweepSession::SweepSession(Runner& runner, const v1::Key& key,
                           const SweepOptions& options)
    : StepRunner(runner, key.problem(), options), key_(key) {
  const auto ban = [this](const v1::Failure& failure) {
    if (!IsLasting(failure.cause()) ||
        by_choice_.contains(ChoiceKey(failure.choice()))) {
      return;
    }
    Trial& trial = Add(failure.choice());
    trial.failure = failure;
    trial.failed_before = true;
  };
  if (options.incumbent) {
    std::ranges::for_each(options.incumbent->failures(), ban);
    std::ranges::for_each(options.incumbent->rewrite_failures(), ban);
  }
  if (options.unstored_failures != nullptr) {
    std::ranges::for_each(*options.unstored_failures, ban);
  }
}

void SweepSession::SetScope(Scope scope) {
  scope_ = std::move(scope);
  in_scope_ = trials_;
  std::erase_if(in_scope_,
                [this](const Trial* trial) { return !InScope(*trial); });
}

bool SweepSession::InScope(const Trial& trial) const {
  const v1::Choice& choice = trial.candidate.choice();
  return IsRewrite(choice) == scope_.rewrites &&
         (!scope_.recipe ||
          RecipeKey(choice.rewrite().recipe()) == RecipeKey(*scope_.recipe));
}

std::optional<std::vector<worker::Offer>> SweepSession::List(
    worker::List::Source source, v1::DataType compute_type, bool fma) {
  worker::Step step;
  step.mutable_list()->set_source(source);
  step.mutable_list()->set_compute_type(compute_type);
  step.mutable_list()->set_fma(fma);
  if (scope_.recipe) *step.mutable_list()->mutable_recipe() = *scope_.recipe;
  const absl::StatusOr<worker::Result> result = Do(
      step, TimeoutFor(0), /*may_be_slow=*/source == worker::List::SOURCE_FIND);
  if (!result.ok()) return std::nullopt;
  std::vector<worker::Offer> offers;
  for (const worker::Offer& offer : result->offers().offers()) {
    // No plan is stored for a rewrite, so every job would have to compile it.
    const bool compiles = scope_.rewrites && offer.notes().runtime_compiled();
    if (!compiles && !offer.notes().down_converts() &&
        FindDenial(key_, offer.choice(), options().denials) == nullptr) {
      offers.push_back(offer);
    }
  }
  return offers;
}

Trial& SweepSession::Add(const v1::Choice& choice) {
  Trial& trial = storage_.emplace_back();
  *trial.candidate.mutable_choice() = choice;
  trials_.push_back(&trial);
  if (InScope(trial)) in_scope_.push_back(&trial);
  by_choice_[ChoiceKey(choice)] = &trial;
  return trial;
}

Trial& SweepSession::Consider(const v1::Choice& choice,
                              const v1::Notes& notes) {
  if (const auto it = by_choice_.find(ChoiceKey(choice));
      it != by_choice_.end()) {
    return *it->second;
  }
  Trial& trial = Add(choice);
  trial.attempted = FindDenial(key_, choice, options().denials) != nullptr ||
                    (IsRewrite(choice) && !CanRiskCrashes());
  *trial.candidate.mutable_notes() = notes;
  if (!trial.attempted && CanTryMore() && NeedsForecast(problem(), notes)) {
    PostponeIfSlow(trial);
  }
  return trial;
}

void SweepSession::PostponeIfSlow(Trial& trial) {
  // The legacy API has few kernels, and FindEx runs them all anyway.
  const bool thorough =
      options().wants_small_workspaces || problem().api() != v1::API_GRAPH;
  const double hopeless_us =
      thorough ? INFINITY
               : kForecast.hopeless_ratio * RivalUs(trials_, problem(), trial) +
                     kForecast.noise_us;
  const double slow_us =
      std::min(hopeless_us, std::max(kSlowKernelUs, 2 * FastestUs(trials_)));

  // One setting of an engine can speak for the others: if it was fast, or if it
  // was slow with hardly any work, as when the engine loops over the groups.
  // But a sum that is split further can be a hundred times as fast.
  const std::vector<Trial*> siblings =
      Siblings(trials_, trial.candidate.choice());
  const double sibling_us = FastestUs(siblings);
  if (sibling_us > 0 && sibling_us < kSlowKernelUs / 10) return;
  for (const Trial* sibling : siblings) {
    if (IsTooSlow(*sibling) &&
        SplitOf(sibling->candidate.choice()) ==
            SplitOf(trial.candidate.choice()) &&
        sibling->floor_us > std::max(slow_us / 2, kForecast.noise_us)) {
      trial.forecast_us = sibling->forecast_us;
      NoteTooSlow(trial, "not run: its engine was slow on a slice");
      return;
    }
  }
  if (const std::optional<double> us = ForecastUs(trial, slow_us, hopeless_us);
      us > slow_us) {
    Postpone(trial, *us);
  }
}

std::optional<double> SweepSession::ForecastUs(Trial& trial, double fast_us,
                                               double hopeless_us) {
  const v1::Choice& choice = trial.candidate.choice();
  absl::StatusOr<Forecast> forecast =
      MakeForecast(*this, choice, fast_us, hopeless_us);
  // The first kernel is the heuristic's pick, and it may only have waited for
  // cuDNN's libraries to be read from a slow disk.
  if (absl::IsDeadlineExceeded(forecast.status()) &&
      &trial == trials_.front()) {
    forecast = MakeForecast(*this, choice, fast_us, hopeless_us);
  }
  if (forecast.ok()) {
    trial.floor_us = forecast->floor_us;
    return forecast->time_us;
  }
  trial.forecast_us = 0;
  if (absl::IsDeadlineExceeded(forecast.status())) {
    trial.floor_us = INFINITY;
    NoteTooSlow(trial, "not run: a slice of the problem took too long");
  } else {
    Blame(trial, forecast.status());
  }
  return std::nullopt;
}

Trial& SweepSession::Try(const v1::Choice& choice, const v1::Notes& notes,
                         absl::Duration patience) {
  Trial& trial = Consider(choice, notes);
  if (!trial.attempted && !trial.failure) RunFirst(trial, 0, patience);
  return trial;
}

void SweepSession::Resume(Trial& trial) {
  trial.failure.reset();
  RunFirst(trial, std::exchange(trial.forecast_us, 0),
           absl::InfiniteDuration());
}

void SweepSession::ResumeWithin(Trial& trial, double most_us) {
  if (trial.forecast_us > most_us) return;
  // The first forecast may have stopped as soon as the kernel could not win.
  const std::optional<double> us = ForecastUs(trial, most_us, most_us);
  if (!us) return;
  Postpone(trial, std::max(*us, trial.forecast_us));
  if (*us <= most_us) Resume(trial);
}

void SweepSession::RunFirst(Trial& trial, double expected_us,
                            absl::Duration patience) {
  trial.attempted = true;
  if (!CanTryMore()) {
    set_cut_short();
    return;
  }
  worker::Step step;
  *step.mutable_run() = trial.candidate.choice();
  const absl::Duration timeout = TimeoutFor(expected_us);
  const bool impatient = patience < timeout;
  const absl::StatusOr<worker::Result> result =
      Do(step, std::min(timeout, patience), /*may_be_slow=*/impatient);
  const absl::Status& error = result.status();
  if (absl::IsDeadlineExceeded(error) &&
      (impatient || expected_us > 0 ||
       MakeForecast(*this, step.run(), kSlowKernelUs)
               .value_or(Forecast())
               .time_us > kSlowKernelUs)) {
    NoteTooSlow(trial, std::string(error.message()));
    return;
  }
  if (!result.ok()) {
    if (!absl::IsUnimplemented(error)) Blame(trial, error);
    return;
  }
  const worker::FirstRun& run = result->first_run();
  disturbed_ |= run.disturbed();
  trial.candidate.set_workspace_bytes(run.workspace_bytes());
  *trial.candidate.mutable_notes() = run.notes();
  trial.first_us = run.gpu_us();
  trial.slack_us = run.slack_us();
  trial.ran = run.gpu_us() > 0 && !run.notes().down_converts();
  if (run.has_failure()) Reject(trial, run.failure());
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
    set_cut_short();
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
    time.set_warmup(std::max(options().warmup - 1, 0));
  }
  double round_us = 0;
  for (const Trial* trial : batch) {
    *time.add_choices() = trial->candidate.choice();
    round_us += trial->Time();
  }
  const absl::StatusOr<worker::Result> result =
      Do(step, TimeoutFor(round_us * (rounds + time.warmup())));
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

void SweepSession::Verify(Trial& trial, const Trial* trusted) {
  if (!trial.usable() || trial.candidate.has_check()) return;
  worker::Step step;
  *step.mutable_verify() = trial.candidate.choice();
  const std::optional<v1::Check> check = Judge(trial, step, 2 * trial.Time());
  if (!check) return;
  if (trusted != nullptr) {
    *step.mutable_compare()->mutable_choice() = trial.candidate.choice();
    *step.mutable_compare()->mutable_trusted() = trusted->candidate.choice();
    if (!Judge(trial, step, trial.Time() + trusted->Time())) return;
  }
  *trial.candidate.mutable_check() = *check;
}

std::optional<v1::Check> SweepSession::Judge(Trial& trial,
                                             const worker::Step& step,
                                             double expected_us) {
  const absl::StatusOr<worker::Result> result =
      Do(step, TimeoutFor(expected_us));
  if (absl::IsUnimplemented(result.status())) {
    trial.ran = false;
  } else if (!result.ok()) {
    Blame(trial, result.status());
  } else if (result->verdict().has_failure()) {
    Reject(trial, result->verdict().failure());
  } else {
    return result->verdict().check();
  }
  return std::nullopt;
}

std::optional<v1::Plan> SweepSession::Serialize(const Trial& trial) {
  worker::Step step;
  *step.mutable_serialize() = trial.candidate.choice();
  const absl::StatusOr<worker::Result> result = Do(step, TimeoutFor(0));
  if (!result.ok()) return std::nullopt;
  return result->plan();
}

}  // namespace tunerd
