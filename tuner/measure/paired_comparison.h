// Confirms the winner by timing it beside one other kernel at a time.
#pragma once

#include "tuner/effort.h"
#include "tuner/measure/baselines.h"
#include "tuner/measure/session.h"

namespace tunerd {

// In a race of many, a kernel can gain from neighbours that share its code, or
// from a cooler GPU. So the leader is compared with each of these, if their
// times are near its own: the stored kernels, the baselines, and the best
// kernel of each other engine. A kernel that takes the lead is compared with
// them in turn.
void CompareInPairs(SweepSession& session, const Baselines& baselines,
                    const EffortParameters& effort);

}  // namespace tunerd
