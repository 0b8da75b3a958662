#pragma once

#include "tuner/measure/session.h"
#include "tuner/search/survey.h"

namespace tunerd {

// Ends a deep search. The best of many noisy figures is too good, and a GPU's
// speed drifts with its temperature and power. So the finalists start again,
// beside the kernels that they must not lose to.
void RaceFinalists(SweepSession& session, const Survey& survey);

}  // namespace tunerd
