// Tensor elements as bits. This and reference.h compile for the GPU and for the
// CPU, where they are tested.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/host_device.h"

namespace tunerd {

enum class Format { kF16, kBf16, kF32, kF64 };

// Memory filled with this byte reads as NaN in every format. Arithmetic never
// produces that particular NaN.
inline constexpr unsigned char kPoison = 0xFF;

TUNERD_ANYWHERE int BitsOf(Format format) {
  return format == Format::kF64 ? 64 : (format == Format::kF32 ? 32 : 16);
}

// Without the leading one.
TUNERD_ANYWHERE int MantissaBits(Format format) {
  switch (format) {
    case Format::kF16:
      return 10;
    case Format::kBf16:
      return 7;
    case Format::kF32:
      return 23;
    default:
      return 52;
  }
}

TUNERD_ANYWHERE uint64_t LowBits(int count) {
  return ~uint64_t{0} >> (64 - count);
}

TUNERD_ANYWHERE uint64_t LoadBits(Format format, const void* data, int64_t i) {
  if (format == Format::kF64) return static_cast<const uint64_t*>(data)[i];
  if (format == Format::kF32) return static_cast<const uint32_t*>(data)[i];
  return static_cast<const uint16_t*>(data)[i];
}

TUNERD_ANYWHERE void StoreBits(Format format, void* data, int64_t i,
                               uint64_t bits) {
  if (format == Format::kF64) {
    static_cast<uint64_t*>(data)[i] = bits;
  } else if (format == Format::kF32) {
    static_cast<uint32_t*>(data)[i] = static_cast<uint32_t>(bits);
  } else {
    static_cast<uint16_t*>(data)[i] = static_cast<uint16_t>(bits);
  }
}

TUNERD_ANYWHERE bool IsFinite(Format format, uint64_t bits) {
  const uint64_t exponent =
      LowBits(BitsOf(format) - 1) & ~LowBits(MantissaBits(format));
  return (bits & exponent) != exponent;
}

// Exact, for finite values.
TUNERD_ANYWHERE double Decode(Format format, uint64_t bits) {
  const auto low = static_cast<uint32_t>(bits);
  switch (format) {
    case Format::kF16:
      // As a float it has the right mantissa, and an exponent 112 too low.
      return BitCast<float>((low & 0x8000U) << 16 | (low & 0x7FFFU) << 13) *
             0x1p112;
    case Format::kBf16:
      return BitCast<float>(low << 16);
    case Format::kF32:
      return BitCast<float>(low);
    default:
      return BitCast<double>(bits);
  }
}

// Rounds towards zero. `value` is within the format's range.
TUNERD_ANYWHERE uint64_t Encode(Format format, double value) {
  if (format == Format::kF64) return BitCast<uint64_t>(value);
  const auto bits = BitCast<uint32_t>(
      static_cast<float>(format == Format::kF16 ? value * 0x1p-112 : value));
  if (format == Format::kF16) {
    return (bits >> 16 & 0x8000U) | (bits >> 13 & 0x7FFFU);
  }
  return format == Format::kBf16 ? bits >> 16 : bits;
}

// A bijection that spreads each bit over all (SplitMix64's).
TUNERD_ANYWHERE uint64_t Scramble(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
  x = (x ^ x >> 27) * 0x94D049BB133111EBU;
  return x ^ x >> 31;
}

TUNERD_ANYWHERE uint64_t HashAt(int64_t index, uint64_t bits) {
  return Scramble(static_cast<uint64_t>(index + 1) * 0x9E3779B97F4A7C15U +
                  bits);
}

// Element `index` of a sequence that is uniform in [-1, 1).
TUNERD_ANYWHERE double RandomElement(uint64_t seed, int64_t index) {
  return static_cast<double>(HashAt(index, Scramble(seed)) >> 11) * 0x1p-52 - 1;
}

// What a pass over a whole tensor finds. Tallies of parts add up, in any order.
struct Tally {
  unsigned long long poisoned = 0;    // NOLINT: the type of CUDA's atomicAdd.
  unsigned long long not_finite = 0;  // NOLINT: likewise. Poison aside.
  // Changes if any bit of one element does, and almost surely if more do.
  unsigned long long digest = 0;  // NOLINT: likewise.
};

TUNERD_ANYWHERE void Count(Format format, const void* data, int64_t i,
                           Tally& tally) {
  const uint64_t bits = LoadBits(format, data, i);
  if (bits == LowBits(BitsOf(format))) {
    ++tally.poisoned;
  } else if (!IsFinite(format, bits)) {
    ++tally.not_finite;
  }
  tally.digest += HashAt(i, bits);
}

// Whether element `i` of two tensors is more than `most` apart. Equal bits
// never are, so that the poison in a strided tensor's gaps passes.
TUNERD_ANYWHERE bool Differs(Format format, const void* a, const void* b,
                             int64_t i, double most) {
  const uint64_t of_a = LoadBits(format, a, i);
  const uint64_t of_b = LoadBits(format, b, i);
  return of_a != of_b &&
         (!IsFinite(format, of_a) || !IsFinite(format, of_b) ||
          fabs(Decode(format, of_a) - Decode(format, of_b)) > most);
}

}  // namespace tunerd
