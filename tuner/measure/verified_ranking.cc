#include "tuner/measure/verified_ranking.h"

#include <algorithm>

#include "tuner/measure/paired_comparison.h"
#include "tuner/measure/race.h"
#include "tuner/measure/ranking.h"
#include "tuner/measure/top_up.h"

namespace tunerd {
namespace {

void FindWinner(SweepSession& session, const Baselines& baselines,
                const EffortParameters& effort) {
  RaceClasses(session, effort);
  if (TopUp(session, LosingDefaults(session.trials(), baselines))) {
    // They may be contenders again. A short race settles that.
    RaceClasses(session, kQuickEffort);
  }
  CompareInPairs(session, baselines, effort);
}

}  // namespace

std::vector<Trial*> RankAndVerify(SweepSession& session,
                                  const Baselines& baselines,
                                  const EffortParameters& effort) {
  FindWinner(session, baselines, effort);
  while (true) {
    std::vector<Trial*> ranking =
        Rank(session.trials(), session.problem(), baselines.heuristic);
    if (TopUp(session, UnfitToStore(ranking, effort))) continue;

    for (Trial* trial : ranking) session.Verify(*trial);
    if (std::ranges::all_of(ranking, &Trial::usable)) {
      // The deadline may have left some unverified.
      std::erase_if(ranking, [](const Trial* trial) {
        return !trial->candidate.has_check();
      });
      return ranking;
    }
    FindWinner(session, baselines, effort);
  }
}

}  // namespace tunerd
