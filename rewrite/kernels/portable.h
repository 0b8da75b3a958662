// What lets the copy kernels compile for the CPU too, where they are tested.
//
// A kernel is a struct with `Params`, `kPhases` and
//
//   template <int kPhase> static void Run(const Params&, const Thread&);
//
// All threads of a block finish one phase before any starts the next.
#pragma once

#include <cstdint>

#include "base/host_device.h"

#ifdef __CUDA_ARCH__
#define TUNERD_UNROLL _Pragma("unroll")
#else
#define TUNERD_UNROLL
#endif

namespace tunerd::rewrite {

inline constexpr int kMaxBlockThreads = 256;

struct Thread {
  uint32_t block;
  uint32_t index;  // Within the block.
  void* shared;    // The block's memory.
  void* outer;
  void* inner;
};

// Divides by a multiplication, after Granlund and Montgomery. Dividends and
// divisors are below 2^31.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t value) : value_(static_cast<uint32_t>(value)) {
    while ((int64_t{1} << shift_) < value) ++shift_;
    const auto excess = static_cast<uint64_t>((int64_t{1} << shift_) - value);
    multiplier_ = static_cast<uint32_t>((excess << 32) / value_ + 1);
  }

  TUNERD_ANYWHERE uint32_t value() const { return value_; }

  TUNERD_ANYWHERE uint32_t Floor(uint32_t n) const {
    return (static_cast<uint32_t>(uint64_t{n} * multiplier_ >> 32) + n) >>
           shift_;
  }

  // Rounds up, and gives 0 for a negative `n`.
  TUNERD_ANYWHERE uint32_t Ceil(int32_t n) const {
    return n > 0 ? Floor(n + value_ - 1) : 0;
  }

  // Divides `n` in place and returns the remainder: its lowest digit.
  TUNERD_ANYWHERE uint32_t TakeDigit(uint32_t& n) const {
    const uint32_t whole = n;
    n = Floor(n);
    return whole - n * value_;
  }

 private:
  uint32_t value_ = 1;
  uint32_t multiplier_ = 1;
  uint32_t shift_ = 0;
};

// Returns `address`, which is in the GPU's main memory, and makes the compiler
// keep it in registers. It would otherwise add up the parts again for every
// element that is reached from there, which doubles a copy's instructions.
template <typename T>
TUNERD_ANYWHERE T* Held(T* address) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
#endif
  return address;
}

TUNERD_ANYWHERE uint32_t Least(uint32_t a, uint32_t b) { return a < b ? a : b; }

}  // namespace tunerd::rewrite
