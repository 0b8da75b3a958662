#include "tuner/measure/finalists.h"

#include <algorithm>

#include "tuner/measure/race.h"

namespace tunerd {
namespace {

// So many of the fastest are finalists, and more while one heat stays short.
constexpr size_t kFewestFinalists = 8;
constexpr size_t kMostFinalists = 32;
constexpr double kHeatUs = 40'000;

constexpr absl::Duration kFinalAllowance = absl::Milliseconds(200);

// No drift or luck makes up for more.
constexpr double kFurthestBehind = 1.15;

std::vector<Trial*> Finalists(const SweepSession& session,
                              const Survey& survey) {
  const std::vector<Trial*> all = FastestFirst(session.trials());
  const std::vector<Trial*> rivals = FastestFirst(survey.rivals);
  std::vector<Trial*> finalists;
  for (size_t place = 0; place < all.size(); ++place) {
    Trial* trial = all[place];
    if (trial->Time() > kFurthestBehind * all[0]->Time()) break;
    const double heat_us =
        trial->Time() * kRoundsPerHeat * static_cast<double>(place);
    const bool fast = place < kFewestFinalists ||
                      (place < kMostFinalists && heat_us < kHeatUs);
    if (fast || trial->has_led || trial->stored_place == 0 ||
        trial == survey.baseline || (!rivals.empty() && trial == rivals[0])) {
      finalists.push_back(trial);
    }
  }
  return finalists;
}

// Replaces the finalists' samples. They show how much slower the GPU has
// become, and the others' figures follow: just once, since the errors would
// multiply.
void TimeAfresh(SweepSession& session, const std::vector<Trial*>& finalists) {
  std::vector<double> drifts;
  std::ranges::transform(finalists, std::back_inserter(drifts), &Trial::Time);
  session.Time(finalists, kRoundsPerHeat);
  // Whichever of the others comes close must not win on old samples.
  for (Trial* trial : session.trials()) trial->samples.KeepLast(kRoundsPerHeat);
  for (size_t i = 0; i < finalists.size(); ++i) {
    drifts[i] = finalists[i]->Time() / drifts[i];
  }
  const double slowdown = std::max(Median(drifts), 1.0);
  for (Trial* trial : session.trials()) {
    if (std::ranges::count(finalists, trial) == 0)
      trial->samples.Scale(slowdown);
  }
}

}  // namespace

void RaceFinalists(SweepSession& session, const Survey& survey) {
  const std::vector<Trial*> finalists = Finalists(session, survey);
  if (finalists.empty()) return;
  TimeAfresh(session, finalists);
  Race(session, finalists, kFinalAllowance);
}

}  // namespace tunerd
