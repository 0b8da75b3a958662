#include "tuner/search/launch_search.h"

#include <algorithm>
#include <cmath>

#include "conv/choice.h"
#include "conv/knobs.h"

namespace tunerd {
namespace {

// The largest cluster that every GPU with clusters launches.
constexpr int64_t kMaxCluster = 8;

int64_t Within(int64_t value, const std::optional<worker::KnobRange>& range) {
  if (!range) return 1;
  return std::max(range->min(), std::min(value, range->max()));
}

int64_t Scale(int64_t value, double factor) {
  return std::llround(static_cast<double>(value) * factor);
}

// How many times the larger is the smaller.
double Distance(int64_t a, int64_t b) {
  return static_cast<double>(std::max(a, b)) /
         static_cast<double>(std::max<int64_t>(std::min(a, b), 1));
}

}  // namespace

Launch LaunchOf(const v1::Choice& choice) {
  Launch launch;
  launch.split = SplitOf(choice);
  for (const v1::Knob& knob : EngineOf(choice).knobs()) {
    if (knob.type() == kKnobClusterM) launch.cluster_m = knob.value();
    if (knob.type() == kKnobClusterN) launch.cluster_n = knob.value();
  }
  return launch;
}

LaunchSearch::LaunchSearch(worker::Offer offer, int sm_count)
    : offer_(std::move(offer)), sm_count_(sm_count) {
  bool buffered = false;
  for (const worker::KnobRange& range : offer_.knobs()) {
    if (range.type() == kKnobSplitK || range.type() == kKnobSplitKSlices) {
      split_ = range;
    }
    if (range.type() == kKnobClusterM) cluster_m_ = range;
    if (range.type() == kKnobClusterN) cluster_n_ = range;
    buffered |= range.type() == kKnobSplitKBuffers;
  }
  // An engine with buffers is meant for splitting. Another engine covers a
  // split of 1.
  if (split_ && buffered) split_->set_min(std::max<int64_t>(split_->min(), 2));
}

bool LaunchSearch::Contains(const v1::Choice& choice) const {
  const v1::Choice& own = offer_.choice();
  if (choice.compute_type() != own.compute_type() ||
      KernelNumber(choice) != KernelNumber(own)) {
    return false;
  }
  return std::ranges::all_of(EngineOf(own).knobs(), [&](const v1::Knob& fixed) {
    return std::ranges::any_of(
        EngineOf(choice).knobs(), [&](const v1::Knob& k) {
          return k.type() == fixed.type() && k.value() == fixed.value();
        });
  });
}

v1::Choice LaunchSearch::ChoiceFor(const Launch& launch) const {
  v1::Choice choice = offer_.choice();
  auto& knobs = *MutableEngineOf(choice).mutable_knobs();
  for (const worker::KnobRange& range : offer_.knobs()) {
    v1::Knob& knob = *knobs.Add();
    knob.set_type(range.type());
    switch (range.type()) {
      case kKnobClusterM:
        knob.set_value(launch.cluster_m);
        break;
      case kKnobClusterN:
        knob.set_value(launch.cluster_n);
        break;
      case kKnobSplitKBuffers:
        // With fewer, slices wait for each other. The last slice needs none.
        knob.set_value(Within(launch.split - 1, range));
        break;
      default:
        knob.set_value(launch.split);
    }
  }
  std::sort(
      knobs.begin(), knobs.end(),
      [](const v1::Knob& a, const v1::Knob& b) { return a.type() < b.type(); });
  return choice;
}

void LaunchSearch::Record(Trial& trial) {
  tried_.insert(LaunchOf(trial.candidate.choice()));
  if (best_ != nullptr && !best_->usable()) best_ = nullptr;
  if (trial.usable() && (best_ == nullptr || trial.Time() < best_->Time())) {
    best_ = &trial;
  }
}

Launch LaunchSearch::Clamp(Launch launch) const {
  return {Within(launch.split, split_), Within(launch.cluster_m, cluster_m_),
          Within(launch.cluster_n, cluster_n_)};
}

std::optional<LaunchSearch::Move> LaunchSearch::Next(const Launch& hint,
                                                     bool leads) const {
  std::vector<Move> moves;
  if (best_ == nullptr) {
    // Another kernel of an engine often differs by a third.
    moves = {{hint, 0.7}, {{.split = hint.split}, 0.7}, {{}, 0.9}};
  } else {
    const Launch from = LaunchOf(best_->candidate.choice());
    if (split_) AddSplitMoves(from, hint, leads, moves);
    if (cluster_m_ || cluster_n_) AddClusterMoves(from, hint, moves);
  }
  std::optional<Move> next;
  for (Move& move : moves) {
    if (next && move.hope >= next->hope) continue;
    move.launch = Clamp(move.launch);
    if (!tried_.contains(move.launch)) next = move;
  }
  return next;
}

// Time falls with the split until the GPU is full and then rises slowly, with a
// sawtooth on top as the last wave of blocks fills. So: long steps first, then
// short ones, and the splits that make whole waves.
void LaunchSearch::AddSplitMoves(const Launch& from, const Launch& hint,
                                 bool leads, std::vector<Move>& moves) const {
  const auto add = [&](int64_t split, double hope) {
    // A split that lies beyond a slower one will be slower still.
    const bool beyond_slower =
        std::ranges::any_of(tried_, [&](const Launch& other) {
          return Distance(other.split, from.split) >= 1.9 &&
                 std::min(split, from.split) < other.split &&
                 other.split < std::max(split, from.split);
        });
    if (!beyond_slower)
      moves.push_back({{split, from.cluster_m, from.cluster_n}, hope});
  };
  add(hint.split, std::max(0.25, 1 / Distance(hint.split, from.split)));
  if (leads) add(2 * from.split, kLeastHope);
  const struct {
    double factor, hope;
  } steps[] = {{2, 0.55}, {4, 0.6}, {1.41, 0.8}, {1.19, 0.88}, {1.09, 0.93}};
  for (const auto& [factor, hope] : steps) {
    add(Scale(from.split, factor), hope);
    // Less splitting only ever saves the cost of adding the slices up.
    add(Scale(from.split, 1 / factor), std::max(hope, 0.75));
  }
  for (const int tiles : {1, 2, 3, 4, 5, 6, 8, 9, 12}) {
    for (const int waves : {1, 2, 3, 4, 6, 8}) {
      const int64_t split = int64_t{sm_count_} * waves / tiles;
      if (Distance(split, from.split) < 1.5)
        add(split, tiles == 1 ? 0.82 : 0.92);
    }
  }
  add(from.split + 1, 0.95);
  add(from.split - 1, 0.95);
}

void LaunchSearch::AddClusterMoves(const Launch& from, const Launch& hint,
                                   std::vector<Move>& moves) const {
  moves.push_back({{from.split, hint.cluster_m, hint.cluster_n}, 0.8});
  for (int64_t m = 1; m <= kMaxCluster; ++m) {
    for (int64_t n = 1; m * n <= kMaxCluster; ++n) {
      const bool power_of_two = (m & (m - 1)) == 0 && (n & (n - 1)) == 0;
      moves.push_back({{from.split, m, n},
                       m * n <= 2 ? 0.8 : (power_of_two ? 0.88 : 0.94)});
    }
  }
}

}  // namespace tunerd
