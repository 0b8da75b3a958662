// From measurements to the order in which kernels are served.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "tuner/measure/trial.h"

namespace tunerd {

// Bounds of the noise, as shares. A tie gives away at most the upper one.
inline constexpr double kLeastNoise = 0.01;
inline constexpr double kMostNoise = 0.015;

// Whether two kernels' times differ by no more than the noise.
bool WithinNoise(const Samples& a, const Samples& b);

// Whether `a` goes before `b` if they tie.
bool Preferred(const Trial& a, const Trial& b);

// The trials worth storing, best first: each that wins under some constraints,
// `baseline` (which may be null) if it is usable, and a few runners-up.
//
// The order is by GPU time, but a kernel with far more host time does not win
// on a small margin; and within the noise the incumbent goes first, then the
// deterministic, then one that needs no compiler, then the smaller workspace.
std::vector<Trial*> Rank(absl::Span<Trial* const> trials,
                         const v1::Problem& problem, const Trial* baseline);

// The first of that ranking. Null if no trial is usable.
Trial* Winner(absl::Span<Trial* const> trials);

}  // namespace tunerd
