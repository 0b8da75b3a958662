// Times many kernels in alternation, until the order of the best is known.
#pragma once

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "tuner/effort.h"
#include "tuner/measure/session.h"

namespace tunerd {

// Times those of `trials` that could still be the fastest, and drops the ones
// that fall behind. It stops when more samples would tell nothing, or after
// `allowance`, but times each contender at least once. If the GPU slows down,
// or the leader turns out to hold up the host, dropped kernels rejoin the race.
void Race(SweepSession& session, absl::Span<Trial* const> trials,
          absl::Duration allowance);

// Holds one race for each class of constraints (see Classes).
void RaceClasses(SweepSession& session, const EffortParameters& effort);

}  // namespace tunerd
