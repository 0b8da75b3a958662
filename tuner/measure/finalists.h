#pragma once

#include "tuner/effort.h"
#include "tuner/measure/baselines.h"
#include "tuner/measure/session.h"

namespace tunerd {

// Ends an exploration with a race on new samples, among the fastest kernels,
// the stored winner and the baselines. The old samples cannot decide: the
// lowest of many noisy times is too low, and the GPU's speed has drifted with
// its temperature and power.
void RetimeFinalists(SweepSession& session, const Baselines& baselines,
                     const EffortParameters& effort);

}  // namespace tunerd
