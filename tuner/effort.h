// What an effort level means. Every difference between a quick sweep and a deep
// one is in this table. The timing numbers that both share are in
// measure/parameters.h, and those that steer a search stand beside its code.
#pragma once

#include <cstddef>
#include <limits>

#include "absl/time/time.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

struct EffortParameters {
  // What the entry records.
  v1::Effort level;

  // Whether the sweep may spend SweepOptions::budget on kernels that no
  // heuristic suggests. A job waits for a quick sweep, so that one may not.
  bool explores;

  // How many recipes are surveyed at most, and how many times the fastest time
  // so far the cost model may expect of each.
  size_t max_recipes;
  double max_estimate_ratio;

  // Time for the race among the finalists of that exploration.
  absl::Duration finalist_race_time;

  // Time for the race among all kernels, which finds the overall winner.
  absl::Duration race_time;

  // Time for the race within each stricter class, such as the deterministic
  // kernels. It is shorter because fewer jobs ask for those.
  absl::Duration class_race_time;

  // Time for the race among the rewrites, and again for comparing its winner
  // with the plain kernel.
  absl::Duration rewrite_race_time;

  // Each stored kernel gets this many samples, unless it is very slow. With 0,
  // a clear winner or loser may be stored after its first run. Three samples
  // outvote one outlier.
  size_t min_stored_samples;

  // Time for all paired comparisons together.
  absl::Duration paired_time;

  // Paired comparisons are skipped if the leader takes longer than this. A
  // quick sweep ends before the GPU's speed drifts, so its race is wrong by a
  // few microseconds at most, which matters only to a short kernel.
  double max_paired_kernel_us;
};

inline constexpr EffortParameters kQuickEffort = {
    .level = v1::EFFORT_QUICK,
    .explores = false,
    .max_recipes = 4,
    .max_estimate_ratio = 0.9,
    .finalist_race_time = absl::ZeroDuration(),
    .race_time = absl::Milliseconds(12),
    .class_race_time = absl::Milliseconds(2),
    .rewrite_race_time = absl::Milliseconds(4),
    .min_stored_samples = 0,
    .paired_time = absl::Milliseconds(20),
    .max_paired_kernel_us = 150,
};

inline constexpr EffortParameters kDeepEffort = {
    .level = v1::EFFORT_DEEP,
    .explores = true,
    .max_recipes = 16,
    .max_estimate_ratio = 1.5,
    .finalist_race_time = absl::Milliseconds(200),
    .race_time = absl::Milliseconds(200),
    .class_race_time = absl::Milliseconds(30),
    .rewrite_race_time = absl::Milliseconds(200),
    .min_stored_samples = 3,
    .paired_time = absl::Milliseconds(250),
    .max_paired_kernel_us = std::numeric_limits<double>::infinity(),
};

// An unspecified effort is quick.
constexpr const EffortParameters& ParametersOf(v1::Effort effort) {
  return effort == v1::EFFORT_DEEP ? kDeepEffort : kQuickEffort;
}

}  // namespace tunerd
