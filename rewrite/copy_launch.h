// Which kernel copies a tensor of a rewrite, and how it is launched.
#pragma once

#include <cstdint>
#include <variant>

#include "rewrite/kernels/all.h"
#include "rewrite/lowering.h"

namespace tunerd::rewrite {

struct CopyLaunch {
  CopyKernel kernel;
  uint32_t blocks;
  uint32_t threads;
  uint32_t shared_bytes;
  std::variant<TiledParams, PlanarParams, SummingParams, FilterParams> params;
};

// The copy that packs an input of the pass into its inner form, or unpacks the
// output from there. `lowering` is of `problem`.
CopyLaunch PlanCopy(const v1::Problem& problem, const Lowering& lowering,
                    Role role);

// The bytes that the copy must at least read and write.
int64_t CopyTraffic(const v1::Problem& problem, const Lowering& lowering,
                    Role role);

}  // namespace tunerd::rewrite
