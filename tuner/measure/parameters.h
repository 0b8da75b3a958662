// The numbers of the timing stages that are the same at every effort level.
// Those that differ are in tuner/effort.h.
//
// A round is one run of each kernel that is being timed, and gives each one
// sample. A share is a fraction of a kernel's time: 0.03 is 3%.
#pragma once

#include <cstddef>

namespace tunerd {

// Two times tie if they differ by less than twice their standard error, kept
// within these shares. So a tie gives away at most kMaxNoise.
inline constexpr double kMinNoise = 0.01;
inline constexpr double kMaxNoise = 0.015;

// In a tie, a smaller workspace wins if it saves more than 1/8. A few bytes are
// not worth any time.
inline constexpr size_t kNotableWorkspaceDivisor = 8;

// What a kernel's samples say about its time (trial.h).
inline constexpr struct SampleParameters {
  // Against outliers, samples are capped at this ratio to their median, and one
  // in `trim_one_in` is left out at each end.
  double cap_ratio = 1.5;
  size_t trim_one_in = 16;
  // Fewer samples say nothing about their spread, and get `assumed_error`.
  size_t min_for_spread = 3;
  double assumed_error = 0.03;
  // More samples could lower a time by this many standard errors.
  double plausible_errors = 3;
  // What cold caches may add to a first run: a share, and the time to write the
  // L2 cache out and fill it again.
  double cold_share = 0.08;
  double cold_us = 30;
  // A first run is not relied on if the true time could be below this ratio.
  double rough_ratio = 0.85;
} kSampling;

// Whether a kernel is worth its first run (forecast.h).
inline constexpr struct ForecastParameters {
  // A kernel cannot win if it takes this many times as long as one that serves
  // the same callers, plus what one run on a slice may be off by.
  double hopeless_ratio = 2;
  double noise_us = 500;
  // A postponed kernel could still win if it is forecast within this ratio.
  double could_win_ratio = 1.25;
  // What slow kernels may take in all, beyond `runs_of_fastest`, if an entry
  // needs them: as its baseline, for some constraints, or as a carrier.
  double needed_kernels_us = 300'000;
  double runs_of_fastest = 8;
} kForecast;

// A race (race.h).
inline constexpr struct RaceParameters {
  // Rounds between two looks at who is still in the race.
  int rounds_per_step = 4;
  // A kernel this close to the fastest stays in, however steady its samples.
  double close_share = 0.03;
  // With more contenders than this, new ones get a single round first, which
  // is enough to drop most of them.
  size_t crowd = 3;
  // The race stops once each contender has `min_samples` and a standard error
  // within `wanted_error`, or has `max_samples`.
  size_t min_samples = 5;
  double wanted_error = 0.003;
  size_t max_samples = 40;
} kRace;

// Who takes part in the race that ends an exploration (finalists.h).
inline constexpr struct FinalistParameters {
  // The `min_count` fastest kernels do. So do more, up to `max_count`, while
  // one step of the race takes less than `max_step_us`.
  size_t min_count = 8;
  size_t max_count = 32;
  double max_step_us = 40'000;
  // Neither drift nor luck explains a time that is longer than this ratio to
  // the fastest.
  double max_ratio = 1.15;
} kFinalists;

// Extra samples for kernels that a race left with too few (top_up.h).
inline constexpr struct TopUpParameters {
  // Up to `leaders` kernels that are within `leader_share` of the fastest get
  // `leader_samples` each.
  size_t leaders = 3;
  double leader_share = 0.06;
  size_t leader_samples = 4;
  // The stored winner and the heuristic's pick lose only with this many
  // samples, which outvote one outlier.
  size_t default_samples = 3;
  // One slow run cannot put the heuristic's pick further behind than this.
  double heuristic_max_ratio = 2;
  // The first run of a longer kernel is nearly as good as a sample, and another
  // would be expensive.
  double long_kernel_us = 25'000;
} kTopUp;

// A paired comparison (paired_comparison.h).
inline constexpr struct PairedParameters {
  // The most that a race may have misjudged is this share plus these
  // microseconds. Kernels further behind the leader are not compared.
  double near_share = 0.08;
  double near_us = 3;
  // Rounds between two looks at the result.
  int rounds_per_step = 8;
  // How many standard errors it takes to call the challenger slower or faster.
  double errors_to_lose = 3;
  double errors_to_win = 4;
  // Fewer rounds could miss all of a challenger's occasional slow runs.
  size_t min_rounds_to_win = 24;
  // The comparison stops once the ratio is known this well, or at `max_rounds`.
  double wanted_error = 0.004;
  size_t max_rounds = 64;
  // The samples of a kernel without slow runs spread by at most this share.
  double steady_share = 0.03;
} kPaired;

// Whether a rewrite beats a plain kernel (rewrite_ranking.h).
inline constexpr struct RewriteParameters {
  // Outside these ratios of its time to the plain kernel's, the answer is
  // clear.
  double clear_ratio = 0.8;
  double max_ratio = 1.05;
  // Within them, the two are timed in alternation, until the answer would hold
  // if the ratio were off by `least_margin` and by `errors` standard errors.
  int rounds_per_step = 3;
  size_t max_rounds = 24;
  double least_margin = 0.01;
  double errors = 3;
} kRewrites;

}  // namespace tunerd
