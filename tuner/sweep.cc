#include "tuner/sweep.h"

#include <algorithm>

#include "base/clock.h"
#include "base/proto_time.h"
#include "base/status.h"
#include "conv/key.h"
#include "tuner/explore.h"
#include "tuner/final.h"
#include "tuner/lab.h"
#include "tuner/race.h"
#include "tuner/ranking.h"
#include "tuner/survey.h"

namespace tunerd {
namespace {

// How long the finalists are raced: those of the loosest constraints, and those
// of each stricter class.
struct Allowances {
  absl::Duration loosest, stricter;
};
constexpr Allowances kQuickAllowances = {absl::Milliseconds(12),
                                         absl::Milliseconds(2)};
constexpr Allowances kDeepAllowances = {absl::Milliseconds(200),
                                        absl::Milliseconds(30)};

// An entry's size must not grow with a knob search gone wrong.
constexpr int kMaxPassingFailures = 32;

// Returns the trials of the incumbent's ranking.
std::vector<Trial*> TryIncumbent(Lab& lab, const v1::Entry& incumbent) {
  std::vector<Trial*> trials;
  for (const v1::Candidate& candidate : incumbent.ranking()) {
    Trial& trial = lab.Try(candidate.choice());
    trial.stored_place = static_cast<int>(trials.size());
    trials.push_back(&trial);
  }
  return trials;
}

void RaceClasses(Lab& lab, const Allowances& allowances) {
  bool loosest = true;
  for (const v1::Constraints& constraints : Classes(lab.problem())) {
    const std::vector<Trial*> contenders =
        Contenders(Fitting(lab.trials(), lab.problem(), constraints));
    // One run of a long kernel is nearly as good as a sample, and costs as
    // much.
    if (loosest || contenders.size() > 1) {
      Race(lab, contenders, loosest ? allowances.loosest : allowances.stricter);
    }
    if (loosest)
      BreakPhotoFinish(lab, Fitting(contenders, lab.problem(), constraints));
    loosest = false;
  }
}

// Races, ranks and verifies until the ranking holds only what has passed.
std::vector<Trial*> Conclude(Lab& lab, const Trial* baseline,
                             const Allowances& allowances) {
  RaceClasses(lab, allowances);
  while (true) {
    std::vector<Trial*> ranking = Rank(lab.trials(), lab.problem(), baseline);
    std::vector<Trial*> rough;
    std::ranges::copy_if(ranking, std::back_inserter(rough), &Trial::Rough);
    lab.Time(rough, 1);
    if (std::ranges::any_of(rough, &Trial::timed)) continue;

    for (Trial* trial : ranking) lab.Verify(*trial);
    if (std::ranges::all_of(ranking, &Trial::usable)) {
      std::erase_if(ranking, [](const Trial* trial) {
        return !trial->candidate.has_check();
      });
      return ranking;
    }
    RaceClasses(lab, allowances);
  }
}

bool LackedMemory(const Trial* trial) {
  return trial->failure &&
         trial->failure->cause() == v1::Failure::CAUSE_NO_MEMORY;
}

// `surveyed` are the trials that a job itself might have met.
v1::Provisional Judge(const Lab& lab, absl::Span<Trial* const> surveyed,
                      double memory_fraction) {
  if (lab.disturbed()) return v1::PROVISIONAL_CONTENTION;
  const worker::Memory& memory = lab.memory();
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
  return lab.cut_short() ? v1::PROVISIONAL_DEADLINE
                         : v1::PROVISIONAL_UNSPECIFIED;
}

// A sound entry is not replaced by one measured in worse conditions.
absl::Status CheckNoWorse(const v1::Entry& incumbent,
                          absl::Span<Trial* const> its_trials,
                          v1::Provisional provisional) {
  if (incumbent.provisional() != v1::PROVISIONAL_UNSPECIFIED ||
      incumbent.ranking().empty()) {
    return absl::OkStatus();
  }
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
  if (provisional == v1::PROVISIONAL_DEADLINE) {
    return absl::DeadlineExceededError(
        "the sweep's deadline cut it short, so the entry stays as it is");
  }
  return absl::OkStatus();
}

void AddFailures(const Lab& lab, const SweepOptions& options,
                 v1::Entry& entry) {
  const auto known = [&options](const v1::Failure& failure) {
    return options.incumbent &&
           std::ranges::any_of(options.incumbent->failures(), [&](auto& old) {
             return old.cause() == failure.cause() &&
                    ChoiceKey(old.choice()) == ChoiceKey(failure.choice());
           });
  };
  int passing = 0;
  for (const Trial* trial : lab.trials()) {
    if (!trial->failure) continue;
    v1::Failure failure = *trial->failure;
    if (failure.cause() == v1::Failure::CAUSE_HANG && lab.disturbed() &&
        !known(failure)) {
      failure.set_cause(v1::Failure::CAUSE_TIME_OUT);
    }
    if (IsLasting(failure.cause()) || ++passing <= kMaxPassingFailures) {
      *entry.add_failures() = std::move(failure);
    }
  }
}

void AddEffort(const SweepOptions& options, v1::Entry& entry) {
  const bool deep = options.effort == v1::EFFORT_DEEP;
  entry.set_effort(deep ? v1::EFFORT_DEEP : v1::EFFORT_QUICK);
  absl::Duration budget = deep ? options.budget : absl::ZeroDuration();
  // A provisional entry's search may have been misled, and earns no credit.
  if (options.incumbent &&
      options.incumbent->provisional() == v1::PROVISIONAL_UNSPECIFIED) {
    entry.set_effort(std::max(entry.effort(), options.incumbent->effort()));
    budget = std::max(budget, FromProto(options.incumbent->budget()));
  }
  if (entry.effort() == v1::EFFORT_DEEP) {
    *entry.mutable_budget() = ToProto(budget);
  }
}

absl::StatusOr<SweepResult> Search(Lab& lab, const SweepOptions& options) {
  lab.Open();
  std::vector<Trial*> stored;
  if (options.incumbent) stored = TryIncumbent(lab, *options.incumbent);
  const Survey survey = RunSurvey(lab);
  const std::vector<Trial*> surveyed = lab.trials();

  const bool deep = options.effort == v1::EFFORT_DEEP;
  if (deep && lab.problem().api() == v1::API_GRAPH) {
    RaceClasses(lab, kQuickAllowances);
    Explore(lab, options.budget);
    RaceFinalists(lab, survey, kDeepAllowances.loosest);
  }
  const std::vector<Trial*> ranking =
      Conclude(lab, survey.baseline, deep ? kDeepAllowances : kQuickAllowances);

  SweepResult result;
  v1::Entry& entry = result.entry;
  for (const Trial* trial : ranking) {
    *entry.add_ranking() = trial->Result();
    if (!trial->candidate.notes().runtime_compiled()) continue;
    if (auto plan = lab.Serialize(*trial)) result.plans.push_back(*plan);
  }
  RETURN_IF_ERROR(lab.status());
  entry.set_provisional(Judge(lab, surveyed, options.memory_fraction));
  if (options.incumbent) {
    RETURN_IF_ERROR(
        CheckNoWorse(*options.incumbent, stored, entry.provisional()));
  }
  AddFailures(lab, options, entry);
  if (ranking.empty() && entry.failures().empty() && !lab.cut_short()) {
    return absl::UnimplementedError(
        absl::StrCat("cuDNN has no kernel for this problem",
                     lab.refusal().empty() ? "" : ": ", lab.refusal()));
  }

  *entry.mutable_key() = lab.key();
  if (survey.baseline != nullptr) {
    *entry.mutable_baseline() = survey.baseline->Result();
  }
  AddEffort(options, entry);
  entry.set_candidates_run(
      static_cast<int>(std::ranges::count_if(lab.trials(), &Trial::ran)));
  entry.set_memory_limit_bytes(lab.memory().limit_bytes());
  return result;
}

}  // namespace

absl::StatusOr<SweepResult> Sweep(Runner& runner, const v1::Key& key,
                                  const SweepOptions& options) {
  const absl::Time start = runner.Now();
  Lab lab(runner, key, options);
  absl::StatusOr<SweepResult> result = Search(lab, options);
  worker::Memory memory = lab.Close();
  if (!result.ok()) return result;
  result->memory_after = std::move(memory);
  *result->entry.mutable_measured_at() = ToProto(Clock::Wall().Now());
  *result->entry.mutable_sweep_time() = ToProto(runner.Now() - start);
  return result;
}

}  // namespace tunerd
