// The part of a sweep that tries rewrites. docs/rewrites.md explains them.
#pragma once

#include "absl/time/time.h"
#include "tuner/effort.h"
#include "tuner/measure/session.h"

namespace tunerd {

// Surveys the recipes that the cost model expects most of. The plain kernels
// must have been raced. With `effort.explores`, it then searches the knobs of
// the best recipes too, and leaves part of `budget` to the plain kernels.
//
// The session's scope is the plain kernels before and after.
void SearchRewrites(SweepSession& session, const EffortParameters& effort,
                    absl::Duration budget);

}  // namespace tunerd
