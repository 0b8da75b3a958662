// The copy kernels' entry points. This compiles to an image that copier.cc
// embeds, and not to host code.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "rewrite/kernels/all.h"

namespace tunerd::rewrite {

using F16 = __half;
using Bf16 = __nv_bfloat16;

template <typename Kernel, int kPhase = 0>
__device__ __forceinline__ void RunPhases(const typename Kernel::Params& params,
                                          const Thread& thread) {
  Kernel::template Run<kPhase>(params, thread);
  if constexpr (kPhase + 1 < Kernel::kPhases) {
    __syncthreads();
    RunPhases<Kernel, kPhase + 1>(params, thread);
  }
}

extern __shared__ Vector block_memory[];

#define TUNERD_DEFINE(name, ...)                                        \
  extern "C" __global__ void __launch_bounds__(kMaxBlockThreads, 4)     \
      tunerd_##name(const __grid_constant__ __VA_ARGS__::Params params, \
                    void* outer, void* inner) {                         \
    RunPhases<__VA_ARGS__>(                                             \
        params, {blockIdx.x, threadIdx.x, block_memory, outer, inner}); \
  }
TUNERD_COPY_KERNELS(TUNERD_DEFINE)

}  // namespace tunerd::rewrite
