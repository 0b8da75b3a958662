#include "tuner/measure/finalists.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "tuner/measure/parameters.h"
#include "tuner/measure/race.h"

namespace tunerd {
namespace {

std::vector<Trial*> Finalists(const SweepSession& session,
                              const Baselines& baselines) {
  const std::vector<Trial*> all = FastestFirst(session.trials());
  const std::vector<Trial*> benchmarked = FastestFirst(baselines.benchmarked);
  std::vector<Trial*> finalists;
  for (size_t place = 0; place < all.size(); ++place) {
    Trial* trial = all[place];
    if (trial->Time() > kFinalists.max_ratio * all[0]->Time()) break;
    const double step_us =
        trial->Time() * kRace.rounds_per_step * static_cast<double>(place);
    const bool fast =
        place < kFinalists.min_count ||
        (place < kFinalists.max_count && step_us < kFinalists.max_step_us);
    if (fast || trial->has_led || trial->stored_place == 0 ||
        trial == baselines.heuristic ||
        (!benchmarked.empty() && trial == benchmarked[0])) {
      finalists.push_back(trial);
    }
  }
  return finalists;
}

// Replaces the finalists' samples. The change in their times shows how much
// slower the GPU has become, and the other kernels' times are scaled by that.
// This is done only once, because the errors of several scalings would
// multiply.
void ReplaceSamples(SweepSession& session,
                    const std::vector<Trial*>& finalists) {
  std::vector<double> drifts;
  std::ranges::transform(finalists, std::back_inserter(drifts),
                         &Trial::GpuTime);
  session.Time(finalists, kRace.rounds_per_step);
  // The other kernels' samples are trimmed too, so that old ones cannot
  // outweigh new ones if such a kernel joins a later race.
  for (Trial* trial : session.trials())
    trial->samples.KeepLast(kRace.rounds_per_step);
  for (size_t i = 0; i < finalists.size(); ++i) {
    drifts[i] = finalists[i]->GpuTime() / drifts[i];
  }
  const double slowdown = std::max(Median(drifts), 1.0);
  for (Trial* trial : session.trials()) {
    if (std::ranges::count(finalists, trial) == 0)
      trial->samples.Scale(slowdown);
  }
}

}  // namespace

void RetimeFinalists(SweepSession& session, const Baselines& baselines,
                     const EffortParameters& effort) {
  const std::vector<Trial*> finalists = Finalists(session, baselines);
  if (finalists.empty()) return;
  ReplaceSamples(session, finalists);
  Race(session, finalists, effort.finalist_race_time);
}

}  // namespace tunerd
