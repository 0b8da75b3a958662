// Timing until the order of the best kernels is known.
#pragma once

#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "tuner/measure/session.h"

namespace tunerd {

inline constexpr int kRoundsPerHeat = 4;

// Those of `trials` that more timing could still show to be the fastest, or to
// tie with it.
std::vector<Trial*> Contenders(absl::Span<Trial* const> trials);

// The stopping rule: whether more samples of `contenders` would tell nothing.
bool Settled(absl::Span<Trial* const> contenders);

// Times the contenders in alternation, and drops those that fall behind, until
// they are settled or `allowance` is spent. Each is timed at least once. If the
// GPU slows down, those dropped look good again, and so come back in.
void Race(SweepSession& session, absl::Span<Trial* const> trials,
          absl::Duration allowance);

// Gives the few fastest, if they are close, enough samples that one
// outlier does not decide between them, whatever that costs.
void BreakPhotoFinish(SweepSession& session,
                      absl::Span<Trial* const> fastest_first);

}  // namespace tunerd
