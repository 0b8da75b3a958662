#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "tuner/measure/trial.h"
#include "tunerd/worker/worker.pb.h"

namespace tunerd {

// The knobs that say how one kernel is launched.
struct Launch {
  int64_t split = 1;      // Into how many slices the sum is cut (split-K).
  int64_t cluster_m = 1;  // The shape of a cluster of thread blocks.
  int64_t cluster_n = 1;

  auto operator<=>(const Launch&) const = default;
};

Launch LaunchOf(const v1::Choice& choice);

// One kernel of an engine, in all the ways that it can be launched, and a hill
// climb towards the best of them.
class LaunchSearch {
 public:
  struct Move {
    Launch launch;
    // An optimistic guess of the move's time, as a share of the best launch's.
    double hope;
  };

  // `offer` is one of SOURCE_ENGINES.
  LaunchSearch(worker::Offer offer, int sm_count);

  const worker::Offer& offer() const { return offer_; }
  // The fastest launch so far. Null until one has run.
  Trial* best() const { return best_; }
  bool splits() const { return split_.has_value(); }

  bool Contains(const v1::Choice& choice) const;
  v1::Choice ChoiceFor(const Launch& launch) const;

  // Records the trial of one launch, usable or not.
  void Record(Trial& trial);

  // The most promising launch that has not been tried. It is near the best so
  // far, or like `hint`, which was good for another kernel. If this kernel
  // `leads` its engine, it tries a larger split however far behind it is,
  // because the result guides the engine's other kernels.
  std::optional<Move> Next(const Launch& hint, bool leads) const;

  // The lowest hope of any move.
  static constexpr double kLeastHope = 0.02;

 private:
  Launch Clamp(Launch launch) const;
  void AddSplitMoves(const Launch& from, const Launch& hint, bool leads,
                     std::vector<Move>& moves) const;
  void AddClusterMoves(const Launch& from, const Launch& hint,
                       std::vector<Move>& moves) const;

  worker::Offer offer_;
  int sm_count_;
  std::optional<worker::KnobRange> split_, cluster_m_, cluster_n_;
  Trial* best_ = nullptr;
  std::set<Launch> tried_;
};

}  // namespace tunerd
