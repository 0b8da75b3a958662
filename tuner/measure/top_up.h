// Extra samples for kernels that a race left with too few. A race stops when
// its time is spent, and one outlier could then decide. A top-up ignores the
// race's allowance; only the sweep's deadline limits it.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "tuner/effort.h"
#include "tuner/measure/baselines.h"
#include "tuner/measure/session.h"

namespace tunerd {

// Kernels to time in alternation, and for how many rounds. Empty if nothing is
// missing.
struct MissingSamples {
  std::vector<Trial*> trials;
  int rounds = 0;
};

// The few fastest kernels, if they are close to each other.
MissingSamples CloseLeaders(absl::Span<Trial* const> fastest_first);

// The stored winner and the heuristic's pick, if they are about to lose on few
// samples. The kernel that would replace them is timed with them.
MissingSamples LosingDefaults(absl::Span<Trial* const> trials,
                              const Baselines& baselines);

// The kernels of `ranking` whose time is not known well enough to be stored.
MissingSamples UnfitToStore(absl::Span<Trial* const> ranking,
                            const EffortParameters& effort);

// Takes the samples. Returns whether any kernel gained one, in which case the
// order may have changed.
bool TopUp(SweepSession& session, const MissingSamples& missing);

}  // namespace tunerd
