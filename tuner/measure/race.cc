#include "tuner/measure/race.h"

#include <algorithm>
#include <limits>

namespace tunerd {
namespace {

// Closer than this, a kernel stays in the race however steady its samples.
constexpr double kCloseShare = 0.03;

constexpr size_t kMinSamples = 5;
constexpr size_t kMaxSamples = 40;
constexpr double kWantedError = 0.003;

constexpr size_t kCrowd = 3;

}  // namespace

std::vector<Trial*> Contenders(absl::Span<Trial* const> trials) {
  double best = std::numeric_limits<double>::infinity();
  for (const Trial* trial : trials) {
    if (trial->usable()) best = std::min(best, trial->Time());
  }
  std::vector<Trial*> contenders;
  for (Trial* trial : trials) {
    if (trial->usable() && trial->AtBest() <= best * (1 + kCloseShare)) {
      contenders.push_back(trial);
    }
  }
  return contenders;
}

bool Settled(absl::Span<Trial* const> contenders) {
  if (contenders.size() == 1) return contenders[0]->timed();
  return std::ranges::all_of(contenders, [](const Trial* trial) {
    const size_t count = trial->samples.size();
    return count >= kMaxSamples ||
           (count >= kMinSamples &&
            trial->samples.RelativeError() <= kWantedError);
  });
}

void Race(SweepSession& session, absl::Span<Trial* const> trials,
          absl::Duration allowance) {
  const absl::Duration end = session.Elapsed() + allowance;
  // The bound holds where a Runner has no more samples to give.
  for (size_t heat = 0; heat < kMaxSamples; ++heat) {
    const std::vector<Trial*> contenders = Contenders(trials);
    if (Settled(contenders)) return;
    const bool all_timed = std::ranges::all_of(contenders, &Trial::timed);
    double round_us = 0;
    for (const Trial* trial : contenders) round_us += trial->Time();
    const double affordable =
        absl::ToDoubleMicroseconds(end - session.Elapsed()) / round_us;
    if (all_timed && affordable < 1) return;
    // One round sends most newcomers home.
    const bool crowded = !all_timed && contenders.size() > kCrowd;
    session.Time(contenders, crowded ? 1
                                     : static_cast<int>(std::clamp<double>(
                                           affordable, 1, kRoundsPerHeat)));
  }
}

void BreakPhotoFinish(SweepSession& session,
                      absl::Span<Trial* const> fastest_first) {
  constexpr size_t kEnough = kRoundsPerHeat;
  std::vector<Trial*> close;
  size_t fewest = kEnough;
  for (Trial* trial : fastest_first.subspan(0, kCrowd)) {
    if (trial->Time() > fastest_first[0]->Time() * (1 + 2 * kCloseShare)) break;
    close.push_back(trial);
    fewest = std::min(fewest, trial->samples.size());
  }
  if (close.size() > 1 && fewest < kEnough) {
    session.Time(close, static_cast<int>(kEnough - fewest));
  }
}

}  // namespace tunerd
