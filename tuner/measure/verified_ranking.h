// The last part of every sweep: from the kernels that ran to those it stores.
#pragma once

#include <vector>

#include "tuner/effort.h"
#include "tuner/measure/baselines.h"
#include "tuner/measure/session.h"

namespace tunerd {

// Times, ranks and verifies the session's kernels, and returns the ranking,
// best first. Every kernel in it has passed verification. If one fails, the
// others are timed and ranked again without it.
std::vector<Trial*> RankAndVerify(SweepSession& session,
                                  const Baselines& baselines,
                                  const EffortParameters& effort);

}  // namespace tunerd
