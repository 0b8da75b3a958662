#include "tuner/measure/rewrite_ranking.h"

#include <algorithm>
#include <set>
#include <utility>

#include "conv/select.h"
#include "tuner/measure/finalists.h"
#include "tuner/measure/parameters.h"
#include "tuner/measure/race.h"
#include "tuner/measure/ranking.h"
#include "tuner/measure/top_up.h"

namespace tunerd {
namespace {

// Whether more samples could change if `rewrite` beats `plain`. `error` is the
// uncertainty of the ratio of their times.
bool IsCloseCall(const Trial& rewrite, const Trial& plain, double error) {
  const double margin = kRewrites.least_margin + kRewrites.errors * error;
  const auto beats = [&](double factor) {
    v1::Candidate scaled = rewrite.Result();
    scaled.mutable_timing()->set_time_us(factor * rewrite.GpuTime());
    return Beats(scaled, plain.Result());
  };
  return beats(1 - margin) && !beats(1 + margin);
}

class RewriteRanker {
 public:
  RewriteRanker(SweepSession& session, std::vector<Trial*>& ranking,
                const EffortParameters& effort)
      : session_(session),
        plain_(session.trials()),
        ranking_(ranking),
        effort_(effort) {}

  std::vector<Trial*> Run() {
    session_.SetScope({.rewrites = true});
    if (effort_.explores) RetimeFinalists(session_, {}, effort_);
    ResumeCarrier();
    std::vector<Trial*> winners;
    absl::Duration allowance = effort_.rewrite_race_time;
    for (const v1::Constraints& constraints : Classes(session_.problem())) {
      Trial* winner = WinnerUnder(constraints, allowance);
      if (winner != nullptr && std::ranges::count(winners, winner) == 0) {
        winners.push_back(winner);
      }
      allowance = effort_.class_race_time;
    }
    session_.SetScope({});
    // The classes go from loose to strict, but two need not be comparable.
    return FastestFirst(winners);
  }

 private:
  // The verified rewrite that a caller with `constraints` should get, or null.
  Trial* WinnerUnder(const v1::Constraints& constraints,
                     absl::Duration allowance) {
    const auto fits = [&](const Trial* trial) {
      return trial->usable() &&
             Fits(session_.problem(), trial->candidate, constraints);
    };
    // Each turn that does not return has made a trial unusable.
    do {
      const auto plain = std::ranges::find_if(ranking_, fits);
      if (plain == ranking_.end()) return nullptr;
      Trial& rival = **plain;
      std::vector<Trial*> field = session_.trials();
      std::erase_if(field, [&](const Trial* trial) {
        return !fits(trial) || CarrierFor(*trial) == nullptr ||
               trial->AtBest() > kRewrites.max_ratio * rival.Time();
      });
      if (field.empty()) return nullptr;
      Race(session_, field, allowance);
      TopUp(session_, CloseLeaders(FastestFirst(field)));
      Trial* winner = Winner(field);
      if (winner == nullptr) return nullptr;
      TimeBeside(rival, *winner, allowance);
      if (!winner->usable() || !rival.usable()) continue;
      if (!Beats(winner->Result(), rival.Result())) return nullptr;

      Trial* carrier = CarrierFor(*winner);
      session_.Verify(*winner, &rival);
      if (winner->usable()) session_.Verify(*carrier);
      if (!winner->usable() || !carrier->usable()) continue;
      // The deadline may have left them unverified.
      if (!winner->candidate.has_check() || !carrier->candidate.has_check()) {
        return nullptr;
      }
      if (std::ranges::count(ranking_, carrier) == 0) {
        ranking_.push_back(carrier);
      }
      return winner;
    } while (session_.CanRiskCrashes());
    return nullptr;
  }

  // The plain kernel behind whose plan `rewrite` can run in a framework: one of
  // the ranking, or else the fastest other. Null if there is none.
  Trial* CarrierFor(const Trial& rewrite) const {
    for (const std::vector<Trial*>& trials : {ranking_, FastestFirst(plain_)}) {
      for (Trial* trial : trials) {
        const bool would_compile =
            trial->candidate.notes().runtime_compiled() &&
            !trial->candidate.has_check();
        if (trial->usable() && !would_compile &&
            CanCarry(trial->candidate, rewrite.candidate)) {
          return trial;
        }
      }
    }
    return nullptr;
  }

  // A plain kernel that was too slow to be worth a run may be the only one that
  // can carry the fastest rewrite.
  void ResumeCarrier() {
    const Trial* fastest = Winner(session_.trials());
    if (fastest == nullptr || fastest->Time() >= FastestUs(plain_)) return;
    for (Trial* trial : plain_) {
      if (CarrierFor(*fastest) != nullptr) return;
      if (trial->postponed() &&
          CanCarry(trial->candidate, fastest->candidate)) {
        session_.ResumeWithin(*trial, kForecast.needed_kernels_us);
      }
    }
  }

  // The two were timed at different moments. Where that could decide, they are
  // timed in alternation, and the rewrite's time is set from their ratio.
  void TimeBeside(Trial& plain, Trial& rewrite, absl::Duration allowance) {
    if (rewrite.Time() < kRewrites.clear_ratio * plain.Time() ||
        !paired_.emplace(&plain, &rewrite).second) {
      return;
    }
    const absl::Duration end = session_.Elapsed() + allowance;
    Samples of_plain, of_rewrite;
    do {
      const std::vector<Samples> fresh =
          session_.Sample({&plain, &rewrite}, kRewrites.rounds_per_step);
      if (fresh.empty()) return;
      if (!plain.timed()) plain.samples = fresh[0];
      of_plain.Add(fresh[0]);
      of_rewrite.Add(fresh[1]);
      rewrite.samples = of_rewrite;
      rewrite.samples.Scale(plain.GpuTime() / of_plain.typical());
    } while (IsCloseCall(rewrite, plain, RatioError(of_plain, of_rewrite)) &&
             of_plain.size() < kRewrites.max_rounds &&
             session_.Elapsed() < end);
  }

  SweepSession& session_;
  const std::vector<Trial*> plain_;
  std::vector<Trial*>& ranking_;
  const EffortParameters& effort_;
  std::set<std::pair<const Trial*, const Trial*>> paired_;
};

}  // namespace

std::vector<Trial*> RankAndVerifyRewrites(SweepSession& session,
                                          std::vector<Trial*>& ranking,
                                          const EffortParameters& effort) {
  std::vector<Trial*> rewrites = RewriteRanker(session, ranking, effort).Run();
  // A plain kernel may have failed while it was timed again.
  std::erase_if(ranking, [](const Trial* trial) { return !trial->usable(); });
  return rewrites;
}

}  // namespace tunerd
