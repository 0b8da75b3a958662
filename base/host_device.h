// For code that compiles for both the GPU and the CPU.
#pragma once

#include <cstring>

#ifdef __CUDACC__
#define TUNERD_ANYWHERE __host__ __device__ __forceinline__
#else
#define TUNERD_ANYWHERE inline
#endif

namespace tunerd {

// std::bit_cast, which CUDA's C++17 lacks.
template <typename To, typename From>
TUNERD_ANYWHERE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

}  // namespace tunerd
