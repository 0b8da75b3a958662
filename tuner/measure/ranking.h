// From measurements to the order in which kernels are served.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "tuner/measure/trial.h"

namespace tunerd {

// Whether two kernels' times differ by no more than the noise.
bool WithinNoise(const Samples& a, const Samples& b);

// Whether `a` goes before `b` if they tie. The stored order decides first, then
// determinism, then needing no compiler, then a clearly smaller workspace.
bool Preferred(const Trial& a, const Trial& b);

// The trials worth storing, best first: each that wins under some constraints,
// `baseline` (which may be null) if it is usable, and a few runners-up.
//
// The order is by Trial::Time(). Kernels that tie are in the order of
// Preferred().
std::vector<Trial*> Rank(absl::Span<Trial* const> trials,
                         const v1::Problem& problem, const Trial* baseline);

// The first of that ranking. Null if no trial is usable.
Trial* Winner(absl::Span<Trial* const> trials);

}  // namespace tunerd
