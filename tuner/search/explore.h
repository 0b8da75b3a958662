// The second part of a deep sweep: the kernels that no heuristic suggests.
#pragma once

#include "absl/time/time.h"
#include "tuner/measure/session.h"

namespace tunerd {

// Tries the rest of every heuristic's list, then every kernel of every engine
// and the ways to launch it, the most promising first, until session.Elapsed()
// reaches `until` or nothing promises a gain. For graph problems.
void Explore(SweepSession& session, absl::Duration until);

}  // namespace tunerd
