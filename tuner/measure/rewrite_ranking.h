// From the rewrites that ran to those that an entry stores.
#pragma once

#include <vector>

#include "tuner/effort.h"
#include "tuner/measure/session.h"

namespace tunerd {

// Returns, best first, each rewrite that is the best under some class of
// constraints and Beats that class's plain kernel. Each has passed verification
// and a comparison of its whole output with that kernel's.
//
// `ranking` is the verified plain one. If none of its kernels CanCarry a
// rewrite, one that can is verified and added.
//
// The session's scope is the plain kernels before and after.
std::vector<Trial*> RankAndVerifyRewrites(SweepSession& session,
                                          std::vector<Trial*>& ranking,
                                          const EffortParameters& effort);

}  // namespace tunerd
