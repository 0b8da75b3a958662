#include "tuner/measure/race.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "tuner/measure/parameters.h"
#include "tuner/measure/top_up.h"

namespace tunerd {
namespace {

// The trials that more timing could still show to be the fastest, or to tie
// with it.
std::vector<Trial*> Contenders(absl::Span<Trial* const> trials) {
  double best = std::numeric_limits<double>::infinity();
  for (const Trial* trial : trials) {
    if (trial->usable()) best = std::min(best, trial->Time());
  }
  std::vector<Trial*> contenders;
  for (Trial* trial : trials) {
    if (trial->usable() && trial->AtBest() <= best * (1 + kRace.close_share)) {
      contenders.push_back(trial);
    }
  }
  return contenders;
}

// The stopping rule: whether more samples of `contenders` would tell nothing.
bool Settled(absl::Span<Trial* const> contenders) {
  if (contenders.size() == 1) return contenders[0]->timed();
  return std::ranges::all_of(contenders, [](const Trial* trial) {
    const size_t count = trial->samples.size();
    return count >= kRace.max_samples ||
           (count >= kRace.min_samples &&
            trial->samples.RelativeError() <= kRace.wanted_error);
  });
}

}  // namespace

void Race(SweepSession& session, absl::Span<Trial* const> trials,
          absl::Duration allowance) {
  const absl::Duration end = session.Elapsed() + allowance;
  // The bound ends the loop if a recording runs out of samples.
  for (size_t step = 0; step < kRace.max_samples; ++step) {
    const std::vector<Trial*> contenders = Contenders(trials);
    if (Settled(contenders)) return;
    const bool all_timed = std::ranges::all_of(contenders, &Trial::timed);
    double round_us = 0;
    for (const Trial* trial : contenders) round_us += trial->Time();
    const double affordable_rounds =
        absl::ToDoubleMicroseconds(end - session.Elapsed()) / round_us;
    if (all_timed && affordable_rounds < 1) return;
    const bool crowded = !all_timed && contenders.size() > kRace.crowd;
    const int max_rounds = crowded ? 1 : kRace.rounds_per_step;
    session.Time(contenders, static_cast<int>(std::clamp<double>(
                                 affordable_rounds, 1, max_rounds)));
  }
}

void RaceClasses(SweepSession& session, const EffortParameters& effort) {
  const v1::Problem& problem = session.problem();
  bool loosest = true;
  for (const v1::Constraints& constraints : Classes(problem)) {
    const std::vector<Trial*> fitting =
        Fitting(session.trials(), problem, constraints);
    if (loosest) {
      Race(session, fitting, effort.race_time);
      TopUp(session, CloseLeaders(FastestFirst(fitting)));
    } else if (Contenders(fitting).size() > 1) {
      Race(session, fitting, effort.class_race_time);
    }
    loosest = false;
  }
}

}  // namespace tunerd
