#pragma once

#include "absl/numeric/int128.h"
#include "absl/strings/string_view.h"

namespace tunerd {

// The 128-bit FNV-1a hash. Caches and shared tiers store its results, so it
// must never change.
inline absl::uint128 StableHash(absl::string_view text) {
  absl::uint128 hash =
      absl::MakeUint128(0x6c62272e07bb0142, 0x62b821756295c58d);
  for (const unsigned char byte : text) {
    hash = (hash ^ byte) * absl::MakeUint128(0x1000000, 0x13b);
  }
  return hash;
}

}  // namespace tunerd
