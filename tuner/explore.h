// The second part of a deep sweep: the kernels that no heuristic suggests.
#pragma once

#include "absl/time/time.h"
#include "tuner/lab.h"

namespace tunerd {

// Tries the rest of every heuristic's list, then every kernel of every engine
// and the ways to launch it, the most promising first, until lab.Elapsed()
// reaches `until` or nothing promises a gain. For graph problems.
void Explore(Lab& lab, absl::Duration until);

}  // namespace tunerd
