#include "tuner/measure/paired_comparison.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "conv/select.h"
#include "tuner/measure/race.h"
#include "tuner/measure/ranking.h"

namespace tunerd {
namespace {

constexpr absl::Duration kQuickAllowance = absl::Milliseconds(20);
constexpr absl::Duration kDeepAllowance = absl::Milliseconds(250);

// A quick sweep is over before the GPU drifts, and its race misjudges only by
// microseconds, which are nothing to a longer kernel.
constexpr double kQuickLongestUs = 150;

// What a race may have misjudged: this share, and these microseconds.
constexpr double kNearShare = 0.08;
constexpr double kNearUs = 3;

constexpr int kRoundsPerBout = 2 * kRoundsPerHeat;
// Fewer could miss all of a kernel's occasional slow runs.
constexpr size_t kFewestRoundsToWin = 24;
constexpr size_t kMostRounds = 64;
constexpr double kWantedRatioError = 0.004;
// The spread of a kernel without slow runs.
constexpr double kSteadyShare = 0.03;

// The challenger must be ahead by `margin` for the duel to change the lead.
bool Decided(const Samples& leader, const Samples& challenger, double margin) {
  const double error = RatioError(leader, challenger);
  const double behind = challenger.typical() / leader.typical() - 1;
  if (behind + margin > 3 * error || leader.size() >= kMostRounds) return true;
  return leader.size() >= kFewestRoundsToWin &&
         (-behind > 4 * error || error <= kWantedRatioError);
}

// A duel gives a ratio. So that all figures stay comparable, the leader keeps
// its own, and the challenger's is put on that scale.
class Duels {
 public:
  Duels(SweepSession& session, const Survey& survey, v1::Effort effort)
      : session_(session),
        survey_(survey),
        deep_(effort == v1::EFFORT_DEEP),
        end_(session.Elapsed() + (deep_ ? kDeepAllowance : kQuickAllowance)) {}

  void Run() {
    Trial* leader = Winner(session_.trials());
    while (leader != nullptr && Worthwhile(*leader)) {
      Trial* challenger = NextChallenger(leader);
      if (challenger == nullptr) break;
      held_.emplace(std::minmax(leader, challenger));
      Hold(*leader, *challenger);
      leader = Winner(session_.trials());
    }
    // The winner is stored with a time that it ran at, and the order is kept.
    if (const auto it = measured_us_.find(leader); it != measured_us_.end()) {
      const double offset_us = it->second - it->first->Time();
      for (Trial* trial : session_.trials()) trial->samples.Shift(offset_us);
    }
  }

 private:
  bool Worthwhile(const Trial& leader) const {
    const absl::Duration bout =
        absl::Microseconds(2 * kRoundsPerBout * leader.Time());
    return session_.Elapsed() + bout <= end_ &&
           (deep_ || leader.Time() <= kQuickLongestUs);
  }

  // Of those that `leader` has yet to meet: the stored winner, else the best of
  // another engine, whose code is surely not the leader's, else the fastest.
  Trial* NextChallenger(Trial* leader) const {
    std::vector<Trial*> of_other_engines, rest;
    std::set<int64_t> engines = {KernelNumber(leader->candidate.choice())};
    for (Trial* trial : FastestFirst(session_.trials())) {
      if (trial->Time() > leader->Time() * (1 + kNearShare) + kNearUs) break;
      const bool leads_engine =
          engines.insert(KernelNumber(trial->candidate.choice())).second;
      if (trial == leader || held_.contains(std::minmax(leader, trial))) {
        continue;
      }
      if (trial->stored_place == 0) return trial;
      if (leads_engine) {
        of_other_engines.push_back(trial);
      } else if (trial->stored() || trial == survey_.baseline ||
                 std::ranges::count(survey_.rivals, trial) > 0) {
        rest.push_back(trial);
      }
    }
    if (!of_other_engines.empty()) return of_other_engines.front();
    return rest.empty() ? nullptr : rest.front();
  }

  // Whether a tie replaces what the race has shown: only where it decides the
  // order or the gain, and not if the duel may just have missed slow runs.
  bool TieCounts(const Trial& leader, const Trial& challenger) const {
    // It yields only to a kernel that has beaten it side by side.
    if (challenger.stored()) return true;
    return (Preferred(challenger, leader) || &challenger == survey_.baseline) &&
           challenger.samples.spread() <= kSteadyShare * challenger.Time();
  }

  void Hold(Trial& leader, Trial& challenger) {
    const double margin = challenger.stored() ? -kLeastNoise : kLeastNoise;
    Samples of_leader, of_challenger;
    do {
      const std::vector<Samples> bout =
          session_.Sample({&leader, &challenger}, kRoundsPerBout);
      if (bout.empty()) break;
      of_leader.Add(bout[0]);
      of_challenger.Add(bout[1]);
    } while (!Decided(of_leader, of_challenger, margin) &&
             session_.Elapsed() < end_);
    if (of_leader.empty()) return;
    if (WithinNoise(of_leader, of_challenger) &&
        !TieCounts(leader, challenger)) {
      return;
    }
    measured_us_[&challenger] = of_challenger.typical();
    of_challenger.Scale(leader.Time() / of_leader.typical());
    challenger.samples = std::move(of_challenger);
  }

  SweepSession& session_;
  const Survey& survey_;
  const bool deep_;
  const absl::Duration end_;
  std::set<std::pair<const Trial*, const Trial*>> held_;
  // Of those whose samples were scaled.
  std::map<const Trial*, double> measured_us_;
};

}  // namespace

void HoldDuels(SweepSession& session, const Survey& survey, v1::Effort effort) {
  Duels(session, survey, effort).Run();
}

}  // namespace tunerd
