#include "tuner/measure/top_up.h"

#include <algorithm>
#include <utility>

#include "tuner/measure/parameters.h"
#include "tuner/measure/ranking.h"

namespace tunerd {

MissingSamples CloseLeaders(absl::Span<Trial* const> fastest_first) {
  std::vector<Trial*> close;
  size_t fewest = kTopUp.leader_samples;
  for (Trial* trial : fastest_first.subspan(0, kTopUp.leaders)) {
    if (trial->Time() > fastest_first[0]->Time() * (1 + kTopUp.leader_share) ||
        trial->Time() > kTopUp.long_kernel_us) {
      break;
    }
    close.push_back(trial);
    fewest = std::min(fewest, trial->samples.size());
  }
  if (close.size() < 2 || fewest == kTopUp.leader_samples) return {};
  return {std::move(close), static_cast<int>(kTopUp.leader_samples - fewest)};
}

MissingSamples LosingDefaults(absl::Span<Trial* const> trials,
                              const Baselines& baselines) {
  Trial* winner = Winner(trials);
  if (winner == nullptr) return {};
  const double near_us = std::min(kTopUp.heuristic_max_ratio * winner->Time(),
                                  kTopUp.long_kernel_us);
  std::vector<Trial*> batch = {winner};
  for (Trial* trial : trials) {
    const bool is_default =
        trial->stored_place == 0 ||
        (trial == baselines.heuristic && trial->Time() < near_us);
    if (is_default && trial != winner && trial->usable() &&
        trial->samples.size() < kTopUp.default_samples) {
      batch.push_back(trial);
    }
  }
  if (batch.size() < 2) return {};
  return {std::move(batch), static_cast<int>(kTopUp.default_samples)};
}

MissingSamples UnfitToStore(absl::Span<Trial* const> ranking,
                            const EffortParameters& effort) {
  // One round at a time, since each can change who is in the ranking.
  MissingSamples missing = {.rounds = 1};
  for (Trial* trial : ranking) {
    if (trial->Rough() || (trial->Time() < kTopUp.long_kernel_us &&
                           trial->samples.size() < effort.min_stored_samples)) {
      missing.trials.push_back(trial);
    }
  }
  return missing;
}

bool TopUp(SweepSession& session, const MissingSamples& missing) {
  const auto sample_count = [&missing] {
    size_t count = 0;
    for (const Trial* trial : missing.trials) count += trial->samples.size();
    return count;
  };
  const size_t before = sample_count();
  session.Time(missing.trials, missing.rounds);
  return sample_count() > before;
}

}  // namespace tunerd
