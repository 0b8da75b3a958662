// The list of the copy kernels.
#pragma once

#include "rewrite/kernels/filter_copy.h"
#include "rewrite/kernels/planar_pack.h"
#include "rewrite/kernels/summing_unpack.h"
#include "rewrite/kernels/tiled_copy.h"

// X(name, type) for each kernel. Whoever uses the types defines F16 and Bf16.
// The kernels of one family stand in the order that copy_launch.cc counts in.
#define TUNERD_COPY_KERNELS(X)                \
  X(PackTiles2, TiledCopy<uint16_t, true>)    \
  X(PackTiles4, TiledCopy<uint32_t, true>)    \
  X(PackTiles8, TiledCopy<uint64_t, true>)    \
  X(PackTiles16, TiledCopy<Vector, true>)     \
  X(UnpackTiles2, TiledCopy<uint16_t, false>) \
  X(UnpackTiles4, TiledCopy<uint32_t, false>) \
  X(UnpackTiles8, TiledCopy<uint64_t, false>) \
  X(UnpackTiles16, TiledCopy<Vector, false>)  \
  X(PackPlanes2, PlanarPack<uint16_t, 1>)     \
  X(PackPlanes4, PlanarPack<uint32_t, 1>)     \
  X(PackPlanePairs2, PlanarPack<uint16_t, 2>) \
  X(PackFilter2, FilterPack<uint16_t>)        \
  X(PackFilter4, FilterPack<uint32_t>)        \
  X(SumF16, SummingUnpack<F16>)               \
  X(SumBf16, SummingUnpack<Bf16>)             \
  X(SumF32, SummingUnpack<float>)             \
  X(UnpackFilterF16, FilterUnpack<F16>)       \
  X(UnpackFilterBf16, FilterUnpack<Bf16>)     \
  X(UnpackFilterF32, FilterUnpack<float>)

namespace tunerd::rewrite {

enum class CopyKernel {
#define TUNERD_ENUMERATOR(name, ...) k##name,
  TUNERD_COPY_KERNELS(TUNERD_ENUMERATOR)
#undef TUNERD_ENUMERATOR
};

// The kernel's symbol in the GPU's code.
inline const char* SymbolOf(CopyKernel kernel) {
#define TUNERD_SYMBOL(name, ...) "tunerd_" #name,
  static constexpr const char* kSymbols[] = {
      TUNERD_COPY_KERNELS(TUNERD_SYMBOL)};
#undef TUNERD_SYMBOL
  return kSymbols[static_cast<int>(kernel)];
}

}  // namespace tunerd::rewrite
