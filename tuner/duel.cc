#include "tuner/duel.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "conv/select.h"
#include "tuner/race.h"
#include "tuner/ranking.h"

namespace tunerd {
namespace {

constexpr absl::Duration kQuickAllowance = absl::Milliseconds(12);
constexpr absl::Duration kDeepAllowance = absl::Milliseconds(250);

// A quick sweep is over before the GPU drifts, and its race misjudges only by
// microseconds, which are nothing to a longer kernel.
constexpr double kQuickLongestUs = 150;

// What a race may have misjudged: this share, and these microseconds.
constexpr double kNearShare = 0.08;
constexpr double kNearUs = 3;

constexpr size_t kRoundsPerBout = size_t{2} * kRoundsPerHeat;
constexpr size_t kMostRounds = 64;
constexpr double kWantedError = 0.004;

// Those that `leader` must beat, the most pressing first.
std::vector<Trial*> Challengers(const Lab& lab, const Survey& survey,
                                const Trial& leader, v1::Effort effort) {
  std::vector<Trial*> stored, rivals, others;
  std::set<int64_t> engines = {KernelNumber(leader.candidate.choice())};
  for (Trial* trial :
       Fitting(lab.trials(), lab.problem(), Classes(lab.problem()).front())) {
    if (trial->Time() > leader.Time() * (1 + kNearShare) + kNearUs) break;
    if (trial == &leader) continue;
    const bool leads_engine =
        engines.insert(KernelNumber(trial->candidate.choice())).second;
    if (trial->stored_place == 0) {
      stored.push_back(trial);
    } else if (trial == survey.baseline ||
               std::ranges::count(survey.rivals, trial) > 0) {
      rivals.push_back(trial);
    } else if (leads_engine && effort == v1::EFFORT_DEEP) {
      others.push_back(trial);
    }
  }
  stored.insert(stored.end(), rivals.begin(), rivals.end());
  stored.insert(stored.end(), others.begin(), others.end());
  return stored;
}

bool Decided(const Samples& a, const Samples& b) {
  const double error = std::hypot(a.RelativeError(), b.RelativeError());
  const double gap = std::abs(a.typical() / b.typical() - 1);
  return error <= kWantedError || gap > 4 * error || a.size() >= kMostRounds;
}

// Gives the challenger new samples, on the scale of the leader's old ones,
// which stay: all other figures are then still comparable with both.
void Duel(Lab& lab, Trial& leader, Trial& challenger, absl::Duration end) {
  Samples of_leader, of_challenger;
  do {
    const std::vector<Samples> bout =
        lab.Sample({&leader, &challenger}, kRoundsPerBout);
    if (bout.empty()) break;
    of_leader.Add(bout[0]);
    of_challenger.Add(bout[1]);
  } while (!Decided(of_leader, of_challenger) && lab.Elapsed() < end);
  if (of_leader.empty()) return;
  of_challenger.Scale(leader.Time() / of_leader.typical());
  challenger.samples = std::move(of_challenger);
}

}  // namespace

void HoldDuels(Lab& lab, const Survey& survey, v1::Effort effort) {
  const bool deep = effort == v1::EFFORT_DEEP;
  const absl::Duration end =
      lab.Elapsed() + (deep ? kDeepAllowance : kQuickAllowance);
  std::set<std::pair<const Trial*, const Trial*>> held;
  while (Trial* leader = Winner(lab.trials(), lab.problem())) {
    const absl::Duration bout =
        absl::Microseconds(2 * kRoundsPerBout * leader->Time());
    if (lab.Elapsed() + bout > end) return;
    if (!deep && leader->Time() > kQuickLongestUs) return;
    const std::vector<Trial*> challengers =
        Challengers(lab, survey, *leader, effort);
    const auto next = std::ranges::find_if(challengers, [&](Trial* trial) {
      return !held.contains(std::minmax(leader, trial));
    });
    if (next == challengers.end()) return;
    held.emplace(std::minmax(leader, *next));
    Duel(lab, *leader, **next, end);
  }
}

}  // namespace tunerd
