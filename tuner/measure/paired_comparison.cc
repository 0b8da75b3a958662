#include "tuner/measure/paired_comparison.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "conv/choice.h"
#include "conv/select.h"
#include "tuner/measure/parameters.h"
#include "tuner/measure/ranking.h"

namespace tunerd {
namespace {

// The stopping rule. To take the lead, the challenger must be faster by the
// share `margin`.
bool Decided(const Samples& leader, const Samples& challenger, double margin) {
  const double error = RatioError(leader, challenger);
  const double behind = challenger.typical() / leader.typical() - 1;
  if (behind + margin > kPaired.errors_to_lose * error ||
      leader.size() >= kPaired.max_rounds)
    return true;
  return leader.size() >= kPaired.min_rounds_to_win &&
         (-behind > kPaired.errors_to_win * error ||
          error <= kPaired.wanted_error);
}

// A comparison gives the ratio of two times. To keep all times comparable, the
// leader keeps its time, and the challenger's is set from the ratio.
class PairedComparison {
 public:
  PairedComparison(SweepSession& session, const Baselines& baselines,
                   const EffortParameters& effort)
      : session_(session),
        baselines_(baselines),
        effort_(effort),
        end_(session.Elapsed() + effort.paired_time) {}

  void Run() {
    Trial* leader = Winner(session_.trials());
    while (leader != nullptr && Worthwhile(*leader)) {
      Trial* challenger = NextChallenger(leader);
      if (challenger == nullptr) break;
      compared_.emplace(std::minmax(leader, challenger));
      Compare(*leader, *challenger);
      leader = Winner(session_.trials());
    }
    // The winner must be stored with a time that was measured, not a scaled
    // one. All times move by the same amount, which keeps their order.
    if (const auto it = measured_us_.find(leader); it != measured_us_.end()) {
      const double offset_us = it->second - it->first->GpuTime();
      for (Trial* trial : session_.trials()) trial->samples.Shift(offset_us);
    }
  }

 private:
  bool Worthwhile(const Trial& leader) const {
    const absl::Duration step =
        absl::Microseconds(2 * kPaired.rounds_per_step * leader.Time());
    return session_.Elapsed() + step <= end_ &&
           leader.Time() <= effort_.max_paired_kernel_us;
  }

  // The next kernel to compare `leader` with, or null. The stored winner goes
  // first. Next is the best of each other engine, which cannot share the
  // leader's code. Last are the other stored kernels and the baselines, fastest
  // first.
  Trial* NextChallenger(Trial* leader) const {
    std::vector<Trial*> of_other_engines, rest;
    std::set<int64_t> engines = {KernelNumber(leader->candidate.choice())};
    for (Trial* trial : FastestFirst(session_.trials())) {
      if (trial->Time() >
          leader->Time() * (1 + kPaired.near_share) + kPaired.near_us)
        break;
      const bool leads_engine =
          engines.insert(KernelNumber(trial->candidate.choice())).second;
      if (trial == leader || compared_.contains(std::minmax(leader, trial))) {
        continue;
      }
      if (trial->stored_place == 0) return trial;
      if (leads_engine) {
        of_other_engines.push_back(trial);
      } else if (trial->stored() || trial == baselines_.heuristic ||
                 std::ranges::count(baselines_.benchmarked, trial) > 0) {
        rest.push_back(trial);
      }
    }
    if (!of_other_engines.empty()) return of_other_engines.front();
    return rest.empty() ? nullptr : rest.front();
  }

  // Whether a tie replaces the challenger's time from the race. It does for:
  // - a stored kernel, so that repeated sweeps give the same answer;
  // - a kernel that goes first in a tie, since that changes the order;
  // - the heuristic's pick, since that changes the reported gain.
  // The last two must have been steady in the race. Otherwise the comparison
  // may only have missed their slow runs.
  bool TieCounts(const Trial& leader, const Trial& challenger) const {
    if (challenger.stored()) return true;
    return (Preferred(challenger, leader) ||
            &challenger == baselines_.heuristic) &&
           challenger.samples.spread() <=
               kPaired.steady_share * challenger.GpuTime();
  }

  void Compare(Trial& leader, Trial& challenger) {
    const double margin = challenger.stored() ? -kMinNoise : kMinNoise;
    Samples of_leader, of_challenger;
    do {
      const std::vector<Samples> fresh =
          session_.Sample({&leader, &challenger}, kPaired.rounds_per_step);
      if (fresh.empty()) break;
      of_leader.Add(fresh[0]);
      of_challenger.Add(fresh[1]);
    } while (!Decided(of_leader, of_challenger, margin) &&
             session_.Elapsed() < end_);
    if (of_leader.empty()) return;
    if (WithinNoise(of_leader, of_challenger) &&
        !TieCounts(leader, challenger)) {
      return;
    }
    measured_us_[&challenger] = of_challenger.typical();
    of_challenger.Scale(leader.GpuTime() / of_leader.typical());
    challenger.samples = std::move(of_challenger);
  }

  SweepSession& session_;
  const Baselines& baselines_;
  const EffortParameters& effort_;
  const absl::Duration end_;
  std::set<std::pair<const Trial*, const Trial*>> compared_;
  // The measured times of the kernels whose samples were scaled.
  std::map<const Trial*, double> measured_us_;
};

}  // namespace

void CompareInPairs(SweepSession& session, const Baselines& baselines,
                    const EffortParameters& effort) {
  PairedComparison(session, baselines, effort).Run();
}

}  // namespace tunerd
