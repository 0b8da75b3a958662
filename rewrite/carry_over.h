// Which rewrites that were verified at one size of a layer may run at another.
#pragma once

#include "tunerd/v1/entry.pb.h"

namespace tunerd::rewrite {

// Whether `recipe`, which was measured on `tuned`, may be served for `wanted`,
// another size of the same layer. It must apply there, copy no tensor that it
// did not copy before, and keep its inner problem on the same side of 2^31.
bool CarriesOver(const v1::Recipe& recipe, const v1::Problem& tuned,
                 const v1::Problem& wanted);

// Removes the rewrites of `entry` that do not carry over to `wanted`.
void KeepRewritesFor(const v1::Problem& wanted, v1::Entry& entry);

}  // namespace tunerd::rewrite
