// How long a rewrite is expected to take. The estimate only orders recipes and
// drops hopeless ones: what is served has been timed.
#pragma once

#include "rewrite/lowering.h"

namespace tunerd::rewrite {

// In microseconds: the copies, and the inner problem on its best kernel.
// `lowering` is that of `problem` and `recipe`.
double EstimateTime(const v1::DeviceModel& device, const v1::Problem& problem,
                    const v1::Recipe& recipe, const Lowering& lowering);

}  // namespace tunerd::rewrite
