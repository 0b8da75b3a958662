// Tells that a kernel is very slow without running it. Some take ten thousand
// times as long as the winner, and a launched kernel cannot be cancelled. So it
// is first timed on slices: the same layer with a smaller batch and input.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "tuner/measure/step_runner.h"

namespace tunerd {

// A kernel that takes less is simply run.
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

// The kernel's time in microseconds, if it is above kSlowKernelUs, and
// otherwise some figure below that. It errs on the low side. 0 if cuDNN refuses
// the slices. An error means that the kernel crashed or timed out on one.
absl::StatusOr<double> Forecast(StepRunner& steps, const v1::Choice& choice);

}  // namespace tunerd
