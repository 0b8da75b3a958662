#include "tuner/conclusion.h"

#include <algorithm>

#include "tuner/duel.h"
#include "tuner/race.h"
#include "tuner/ranking.h"

namespace tunerd {
namespace {

// How long a race may take: that of the loosest constraints, and that of each
// stricter class.
struct Allowances {
  absl::Duration loosest, stricter;
};
constexpr Allowances kQuickAllowances = {absl::Milliseconds(12),
                                         absl::Milliseconds(2)};
constexpr Allowances kDeepAllowances = {absl::Milliseconds(200),
                                        absl::Milliseconds(30)};

// So many samples outvote one that a hiccup has spoilt.
constexpr size_t kSureSamples = 3;
// One run of a longer kernel is nearly as good as a sample, and costs as much.
constexpr double kLongUs = 25'000;

// Whether any of them has gained a sample.
bool TimeMore(Lab& lab, const std::vector<Trial*>& batch, int rounds) {
  const auto total = [&batch] {
    size_t count = 0;
    for (const Trial* trial : batch) count += trial->samples.size();
    return count;
  };
  const size_t before = total();
  lab.Time(batch, rounds);
  return total() > before;
}

// The stored winner and the heuristic's pick must not lose on one slow run.
// Returns whether they were timed again, beside `winner`.
bool Defend(Lab& lab, Trial* winner, const Trial* baseline) {
  std::vector<Trial*> batch = {winner};
  for (Trial* trial : lab.trials()) {
    const bool near = trial->Time() < std::min(2 * winner->Time(), kLongUs);
    if (trial != winner && trial->usable() &&
        trial->samples.size() < kSureSamples &&
        (trial->stored_place == 0 || (trial == baseline && near))) {
      batch.push_back(trial);
    }
  }
  return batch.size() > 1 && TimeMore(lab, batch, kSureSamples);
}

void FindWinner(Lab& lab, const Survey& survey, v1::Effort effort) {
  RaceClasses(lab, effort);
  Trial* winner = Winner(lab.trials());
  if (winner != nullptr && Defend(lab, winner, survey.baseline)) {
    RaceClasses(lab, v1::EFFORT_QUICK);
  }
  HoldDuels(lab, survey, effort);
}

// Returns whether figures that were too poor to store have been improved.
bool Refine(Lab& lab, const std::vector<Trial*>& ranking, v1::Effort effort) {
  const bool deep = effort == v1::EFFORT_DEEP;
  std::vector<Trial*> poor;
  for (Trial* trial : ranking) {
    if (trial->Rough() || (deep && trial->Time() < kLongUs &&
                           trial->samples.size() < kSureSamples)) {
      poor.push_back(trial);
    }
  }
  return TimeMore(lab, poor, 1);
}

}  // namespace

void RaceClasses(Lab& lab, v1::Effort effort) {
  const Allowances& allowances =
      effort == v1::EFFORT_DEEP ? kDeepAllowances : kQuickAllowances;
  bool loosest = true;
  for (const v1::Constraints& constraints : Classes(lab.problem())) {
    const std::vector<Trial*> contenders =
        Contenders(Fitting(lab.trials(), lab.problem(), constraints));
    if (loosest) {
      Race(lab, contenders, allowances.loosest);
      BreakPhotoFinish(lab, Fitting(contenders, lab.problem(), constraints));
    } else if (contenders.size() > 1) {
      Race(lab, contenders, allowances.stricter);
    }
    loosest = false;
  }
}

std::vector<Trial*> Conclude(Lab& lab, const Survey& survey,
                             v1::Effort effort) {
  FindWinner(lab, survey, effort);
  while (true) {
    std::vector<Trial*> ranking =
        Rank(lab.trials(), lab.problem(), survey.baseline);
    if (Refine(lab, ranking, effort)) continue;

    for (Trial* trial : ranking) lab.Verify(*trial);
    if (std::ranges::all_of(ranking, &Trial::usable)) {
      std::erase_if(ranking, [](const Trial* trial) {
        return !trial->candidate.has_check();
      });
      return ranking;
    }
    FindWinner(lab, survey, effort);
  }
}

}  // namespace tunerd
