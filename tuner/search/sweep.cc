#include "tuner/search/sweep.h"

#include <algorithm>

#include "base/clock.h"
#include "base/proto_time.h"
#include "base/status.h"
#include "conv/choice.h"
#include "tuner/measure/finalists.h"
#include "tuner/measure/race.h"
#include "tuner/measure/rewrite_ranking.h"
#include "tuner/measure/session.h"
#include "tuner/measure/verified_ranking.h"
#include "tuner/search/explore.h"
#include "tuner/search/rewrite_search.h"
#include "tuner/search/survey.h"

namespace tunerd {
namespace {

// An entry keeps at most this many failures that are not lasting, so that a
// knob search with many failures cannot make it large.
constexpr int kMaxTransientFailures = 32;

// Returns the trials of the incumbent's ranking, and then of its rewrites.
std::vector<Trial*> TryIncumbent(SweepSession& session,
                                 const v1::Entry& incumbent) {
  std::vector<Trial*> trials;
  for (const auto* list : {&incumbent.ranking(), &incumbent.rewrites()}) {
    int place = 0;
    for (const v1::Candidate& candidate : *list) {
      Trial& trial = session.Try(candidate.choice(), candidate.notes());
      // A winner's time is known to be worth waiting for.
      if (trial.postponed() && (place == 0 || IsRewrite(candidate.choice()))) {
        session.Resume(trial);
      }
      trial.stored_place = place++;
      trials.push_back(&trial);
    }
  }
  return trials;
}

bool LackedMemory(const Trial* trial) {
  return trial->failure &&
         trial->failure->cause() == v1::Failure::CAUSE_NO_MEMORY;
}

// Why the entry should be measured again, if it should. See Findings::surveyed.
v1::Provisional WhyProvisional(const SweepSession& session,
                               absl::Span<Trial* const> surveyed,
                               double memory_fraction) {
  if (session.disturbed()) return v1::PROVISIONAL_CONTENTION;
  const worker::Memory& memory = session.memory();
  // An idle GPU has a little less than its capacity free.
  const double more_when_idle =
      memory_fraction * (0.95 * static_cast<double>(memory.total_bytes()) -
                         static_cast<double>(memory.free_bytes()));
  const double room =
      static_cast<double>(memory.workspace_bytes()) + more_when_idle;
  for (const Trial* trial : surveyed) {
    if (LackedMemory(trial) &&
        static_cast<double>(trial->candidate.workspace_bytes()) <= room) {
      return v1::PROVISIONAL_MEMORY;
    }
  }
  return session.cut_short() ? v1::PROVISIONAL_DEADLINE
                             : v1::PROVISIONAL_UNSPECIFIED;
}

// Whether there is a stored entry whose search still stands. A provisional
// entry's may have been misled.
bool HasSoundIncumbent(const SweepOptions& options) {
  return options.incumbent && !options.incumbent->ranking().empty() &&
         options.incumbent->provisional() == v1::PROVISIONAL_UNSPECIFIED &&
         !options.denials_changed;
}

// An error if a sound stored entry should stay, because this sweep ran in worse
// conditions.
absl::Status CheckNoWorse(absl::Span<Trial* const> its_trials,
                          v1::Provisional provisional) {
  if (std::ranges::any_of(its_trials, LackedMemory)) {
    return absl::ResourceExhaustedError(
        "the stored kernels do not fit the GPU's free memory, so the entry "
        "stays as it is; tune again when more is free");
  }
  if (provisional == v1::PROVISIONAL_CONTENTION) {
    return absl::UnavailableError(
        "another process disturbed the timing, so the entry stays as it is; "
        "tune again when the GPU is idle");
  }
  for (const Trial* trial : its_trials) {
    if (trial->failure && !IsLasting(trial->failure->cause()) &&
        !trial->postponed()) {
      return absl::InternalError(absl::StrCat(
          "a stored kernel could not run (", trial->failure->detail(),
          "), so the entry stays as it is; if that lasts, clear the entry"));
    }
  }
  if (provisional == v1::PROVISIONAL_DEADLINE) {
    return absl::DeadlineExceededError(
        "the sweep's deadline cut it short, so the entry stays as it is");
  }
  return absl::OkStatus();
}

std::vector<v1::Failure> Failures(const SweepSession& session) {
  std::vector<v1::Failure> failures;
  int transient = 0;
  for (const Trial* trial : session.all_trials()) {
    if (!trial->failure) continue;
    v1::Failure failure = *trial->failure;
    if (failure.cause() == v1::Failure::CAUSE_HANG && session.disturbed() &&
        !trial->failed_before) {
      failure.set_cause(v1::Failure::CAUSE_TIME_OUT);
    }
    if (IsLasting(failure.cause()) || ++transient <= kMaxTransientFailures) {
      failures.push_back(std::move(failure));
    }
  }
  return failures;
}

// Updates SweepOptions::unstored_failures after a sweep that ended in `status`.
void KeepUnstored(const SweepSession& session, const absl::Status& status,
                  std::vector<v1::Failure>& unstored) {
  // A sweep is aborted after many crashes, which are the GPU's fault and not
  // the kernels'.
  if (absl::IsAborted(status)) return;
  unstored.clear();
  if (status.ok()) return;
  std::ranges::copy_if(
      Failures(session), std::back_inserter(unstored),
      [](const v1::Failure& failure) { return IsLasting(failure.cause()); });
}

void AddEffort(const SweepOptions& options, absl::Span<Trial* const> stored,
               v1::Entry& entry) {
  entry.set_effort(ParametersOf(options.effort).level);
  absl::Duration budget = ExplorationBudget(options);
  // The stored entry's effort and budget carry over only while its result
  // holds. If its winner is no longer usable, the next best kernels of that
  // search were not stored. An entry from before rewrites was searched for
  // plain kernels only.
  if (HasSoundIncumbent(options) && stored[0]->usable() &&
      options.incumbent->rewrites_searched()) {
    entry.set_effort(std::max(entry.effort(), options.incumbent->effort()));
    budget = std::max(budget, FromProto(options.incumbent->budget()));
  }
  if (ParametersOf(entry.effort()).explores) {
    *entry.mutable_budget() = ToProto(budget);
  }
}

// What the stages of a sweep have found.
struct Findings {
  Baselines baselines;
  // The kernels that were stored or that cuDNN suggests, and the rewrites.
  std::vector<Trial*> surveyed;
  std::vector<Trial*> ranking;
  std::vector<Trial*> rewrites;
};

// A kernel that fails late may have been the reason to postpone others.
std::vector<Trial*> RankPlainKernels(SweepSession& session,
                                     const Baselines& baselines,
                                     const EffortParameters& effort) {
  const auto usable = [&session] {
    return std::ranges::count_if(session.trials(), &Trial::usable);
  };
  while (true) {
    const auto before = usable();
    std::vector<Trial*> ranking = RankAndVerify(session, baselines, effort);
    const auto left = usable();
    if (left == before) return ranking;
    ResumePostponed(session, baselines);
    if (usable() == left) return ranking;
  }
}

Findings RunStages(SweepSession& session, const SweepOptions& options) {
  const EffortParameters& effort = ParametersOf(options.effort);
  Findings found = {.baselines = RunSurvey(session)};
  found.surveyed = session.trials();
  if (effort.explores && session.problem().api() == v1::API_GRAPH) {
    // The explorations need only rough times to start from.
    RaceClasses(session, kQuickEffort);
    SearchRewrites(session, effort, options.budget);
    Explore(session, options.budget);
    RetimeFinalists(session, found.baselines, effort);
    found.ranking = RankPlainKernels(session, found.baselines, effort);
  } else {
    found.ranking = RankPlainKernels(session, found.baselines, effort);
    SearchRewrites(session, effort, absl::ZeroDuration());
  }
  found.rewrites = RankAndVerifyRewrites(session, found.ranking, effort);
  std::ranges::copy_if(
      session.all_trials(), std::back_inserter(found.surveyed),
      [](const Trial* trial) { return IsRewrite(trial->candidate.choice()); });
  return found;
}

absl::StatusOr<SweepResult> Search(SweepSession& session,
                                   const SweepOptions& options) {
  session.Open();
  std::vector<Trial*> stored;
  if (options.incumbent) stored = TryIncumbent(session, *options.incumbent);
  const auto [baselines, surveyed, ranking, rewrites] =
      RunStages(session, options);

  SweepResult result;
  v1::Entry& entry = result.entry;
  for (const Trial* trial : ranking) {
    *entry.add_ranking() = trial->Result();
    if (!trial->candidate.notes().runtime_compiled()) continue;
    if (auto plan = session.Serialize(*trial)) result.plans.push_back(*plan);
  }
  for (const Trial* trial : rewrites) *entry.add_rewrites() = trial->Result();
  entry.set_rewrites_searched(true);
  RETURN_IF_ERROR(session.status());
  entry.set_provisional(
      WhyProvisional(session, surveyed, options.memory_fraction));
  if (HasSoundIncumbent(options)) {
    RETURN_IF_ERROR(CheckNoWorse(stored, entry.provisional()));
  }
  for (const v1::Failure& failure : Failures(session)) {
    *(IsRewrite(failure.choice()) ? entry.add_rewrite_failures()
                                  : entry.add_failures()) = failure;
  }
  if (ranking.empty() && entry.failures().empty() && !session.cut_short()) {
    return absl::UnimplementedError(
        absl::StrCat("cuDNN has no kernel for this problem",
                     session.refusal().empty() ? "" : ": ", session.refusal()));
  }

  *entry.mutable_key() = session.key();
  if (baselines.heuristic != nullptr) {
    *entry.mutable_baseline() = baselines.heuristic->Result();
  }
  AddEffort(options, stored, entry);
  entry.set_candidates_run(static_cast<int>(
      std::ranges::count_if(session.all_trials(), &Trial::ran)));
  entry.set_memory_limit_bytes(session.memory().limit_bytes());
  return result;
}

}  // namespace

absl::StatusOr<SweepResult> Sweep(Runner& runner, const v1::Key& key,
                                  const SweepOptions& options) {
  const absl::Time start = runner.Now();
  SweepSession session(runner, key, options);
  absl::StatusOr<SweepResult> result = Search(session, options);
  worker::Memory memory = session.Close();
  if (options.unstored_failures != nullptr) {
    KeepUnstored(session, result.status(), *options.unstored_failures);
  }
  if (!result.ok()) return result;
  result->memory_after = std::move(memory);
  *result->entry.mutable_measured_at() = ToProto(Clock::Wall().Now());
  *result->entry.mutable_sweep_time() = ToProto(runner.Now() - start);
  return result;
}

}  // namespace tunerd
