#pragma once

#include "absl/time/time.h"
#include "tuner/lab.h"
#include "tuner/survey.h"

namespace tunerd {

// Ends a deep search. The best of many noisy figures is too good, and a GPU's
// speed drifts with its temperature and power. So the finalists start again,
// beside the kernels that they must not lose to, and race for `allowance`.
void RaceFinalists(Lab& lab, const Survey& survey, absl::Duration allowance);

}  // namespace tunerd
