// From the kernels that a sweep has tried to those that it vouches for.
#pragma once

#include <vector>

#include "tuner/measure/session.h"
#include "tuner/search/survey.h"

namespace tunerd {

// Races the contenders of each class of constraints, for as long as `effort`
// affords.
void RaceClasses(SweepSession& session, v1::Effort effort);

// Races, ranks and verifies until the ranking holds only what has passed.
std::vector<Trial*> Conclude(SweepSession& session, const Survey& survey,
                             v1::Effort effort);

}  // namespace tunerd
