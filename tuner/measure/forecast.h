// Tells that a kernel is very slow without running it. Some take ten thousand
// times as long as the winner, and a launched kernel cannot be cancelled. So it
// is first timed on slices: the same layer with a smaller batch and input.
#pragma once

#include <cmath>
#include <vector>

#include "absl/status/statusor.h"
#include "tuner/measure/step_runner.h"

namespace tunerd {

// A kernel that takes less is run, unless a far faster one is known.
inline constexpr double kSlowKernelUs = 50'000;

struct Slice {
  v1::Problem problem;  // Canonical.
  // Of the whole problem's work. Some kernels go through x and others through
  // y, whose shares differ if the filter is large.
  double least_share;
  double share;
};

// Up to four slices of `problem`, the smallest first.
std::vector<Slice> SlicesOf(const v1::Problem& problem);

// Whether `problem` is so large that a kernel with these notes could take
// seconds. A forecast costs a few plans, which other kernels are spared.
bool NeedsForecast(const v1::Problem& problem, const v1::Notes& notes);

// In microseconds. Both are 0 if cuDNN refuses the slices.
struct Forecast {
  // Of the whole problem. It errs on the low side.
  double time_us = 0;
  // Of the smallest slice: what the kernel takes however little the work.
  double floor_us = 0;
};

// Times larger and larger slices, until the kernel is known to take less than
// `fast_us` or more than `hopeless_us`, or its time is known to a factor of 2.
// An error means that it crashed or timed out on a slice.
absl::StatusOr<Forecast> MakeForecast(StepRunner& steps,
                                      const v1::Choice& choice, double fast_us,
                                      double hopeless_us = INFINITY);

}  // namespace tunerd
