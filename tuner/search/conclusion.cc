#include "tuner/search/conclusion.h"

#include <algorithm>

#include "tuner/measure/paired_comparison.h"
#include "tuner/measure/race.h"
#include "tuner/measure/ranking.h"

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
bool TimeMore(SweepSession& session, const std::vector<Trial*>& batch,
              int rounds) {
  const auto total = [&batch] {
    size_t count = 0;
    for (const Trial* trial : batch) count += trial->samples.size();
    return count;
  };
  const size_t before = total();
  session.Time(batch, rounds);
  return total() > before;
}

// The stored winner and the heuristic's pick must not lose on one slow run.
// Returns whether they were timed again, beside `winner`.
bool Defend(SweepSession& session, Trial* winner, const Trial* baseline) {
  std::vector<Trial*> batch = {winner};
  for (Trial* trial : session.trials()) {
    const bool near = trial->Time() < std::min(2 * winner->Time(), kLongUs);
    if (trial != winner && trial->usable() &&
        trial->samples.size() < kSureSamples &&
        (trial->stored_place == 0 || (trial == baseline && near))) {
      batch.push_back(trial);
    }
  }
  return batch.size() > 1 && TimeMore(session, batch, kSureSamples);
}

void FindWinner(SweepSession& session, const Survey& survey,
                v1::Effort effort) {
  RaceClasses(session, effort);
  Trial* winner = Winner(session.trials());
  if (winner != nullptr && Defend(session, winner, survey.baseline)) {
    RaceClasses(session, v1::EFFORT_QUICK);
  }
  HoldDuels(session, survey, effort);
}

// Returns whether figures that were too poor to store have been improved.
bool Refine(SweepSession& session, const std::vector<Trial*>& ranking,
            v1::Effort effort) {
  const bool deep = effort == v1::EFFORT_DEEP;
  std::vector<Trial*> poor;
  for (Trial* trial : ranking) {
    if (trial->Rough() || (deep && trial->Time() < kLongUs &&
                           trial->samples.size() < kSureSamples)) {
      poor.push_back(trial);
    }
  }
  return TimeMore(session, poor, 1);
}

}  // namespace

void RaceClasses(SweepSession& session, v1::Effort effort) {
  const Allowances& allowances =
      effort == v1::EFFORT_DEEP ? kDeepAllowances : kQuickAllowances;
  bool loosest = true;
  for (const v1::Constraints& constraints : Classes(session.problem())) {
    const std::vector<Trial*> contenders =
        Contenders(Fitting(session.trials(), session.problem(), constraints));
    if (loosest) {
      Race(session, contenders, allowances.loosest);
      BreakPhotoFinish(session,
                       Fitting(contenders, session.problem(), constraints));
    } else if (contenders.size() > 1) {
      Race(session, contenders, allowances.stricter);
    }
    loosest = false;
  }
}

std::vector<Trial*> Conclude(SweepSession& session, const Survey& survey,
                             v1::Effort effort) {
  FindWinner(session, survey, effort);
  while (true) {
    std::vector<Trial*> ranking =
        Rank(session.trials(), session.problem(), survey.baseline);
    if (Refine(session, ranking, effort)) continue;

    for (Trial* trial : ranking) session.Verify(*trial);
    if (std::ranges::all_of(ranking, &Trial::usable)) {
      std::erase_if(ranking, [](const Trial* trial) {
        return !trial->candidate.has_check();
      });
      return ranking;
    }
    FindWinner(session, survey, effort);
  }
}

}  // namespace tunerd
