// Which of two entries for one key to keep.
#pragma once

#include <tuple>

#include "base/proto_time.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// Whether `a` was measured better than `b`. The first of these that differs
// decides: having a kernel, not being provisional, having rewrites or a deep
// search for them, the effort, the budget, having been searched for rewrites.
//
// Times are not compared. They come from different GPUs or days, so the lower
// one may only show a cooler machine.
inline bool BetterMeasured(const v1::Entry& a, const v1::Entry& b) {
  const auto merit = [](const v1::Entry& entry) {
    // A rewrite gains far more than a deep search of the plain kernels.
    const bool knows_rewrites =
        !entry.rewrites().empty() ||
        (entry.rewrites_searched() && entry.effort() == v1::EFFORT_DEEP);
    return std::tuple(!entry.ranking().empty(),
                      entry.provisional() == v1::PROVISIONAL_UNSPECIFIED,
                      knows_rewrites, entry.effort(), FromProto(entry.budget()),
                      entry.rewrites_searched());
  };
  return merit(b) < merit(a);
}

}  // namespace tunerd
