#pragma once

#include "absl/status/statusor.h"
#include "tunerd/v1/problem.pb.h"

namespace tunerd {

// The least time in which the first GPU could do a problem by the direct
// method, from its nominal clocks: the longer of moving each tensor once and of
// doing the arithmetic on its fastest units. Tensors that stay in the cache
// between runs, and transforms, can beat it.
class Roofline {
 public:
  static absl::StatusOr<Roofline> Create();

  double FloorUs(const v1::Problem& problem) const;

 private:
  double bytes_per_us_ = 0;
  double f16_flops_per_us_ = 0;
};

}  // namespace tunerd
