// The recipes that are worth trying on a problem.
#pragma once

#include <vector>

#include "rewrite/cost_model.h"

namespace tunerd::rewrite {

struct Proposal {
  v1::Recipe recipe;
  double expected_us;
  // Orders the proposals: expected_us, with a handicap for being like a better
  // one.
  double score = 0;
};

// Every combination of the parts of a recipe that applies to `problem` and
// keeps the inner channels within reason, the most promising first.
// Empty for a problem that has no rewrites, such as one of the legacy API.
std::vector<Proposal> Propose(const v1::DeviceModel& device,
                              const v1::Problem& problem);

}  // namespace tunerd::rewrite
