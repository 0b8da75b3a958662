// The last word on the winner: side by side with each kernel that it must beat.
#pragma once

#include "tuner/measure/session.h"
#include "tuner/search/survey.h"

namespace tunerd {

// In a race of many, a kernel can gain from neighbours that share its code, or
// from a cooler GPU. So the leader meets the stored kernels, the job's own
// choices and the best of each other engine, one at a time and if they are
// near. Whichever takes the lead meets them in turn.
void HoldDuels(SweepSession& session, const Survey& survey, v1::Effort effort);

}  // namespace tunerd
