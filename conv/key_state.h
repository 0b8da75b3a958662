#pragma once

#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// Everything stored that affects the answer for one key.
struct KeyState {
  std::optional<v1::Entry> entry;
  std::optional<v1::Pin> pin;
  std::vector<v1::Denial> denials;  // The owner's, without the built-in ones.

  // DataLoss if an entry is stored but cannot be read. `entry` is then empty.
  absl::Status damage;
  // For a caller who asks, if nothing is stored: the entry of the layer's
  // nearest size, with only the kernels that carry over. See conv/nearest.h.
  std::optional<v1::Entry> nearest;
  bool nearest_is_only_size = false;

  // The entry could not be written, and is only in a daemon's memory.
  bool not_stored = false;
  // The entry has just been taken from the shared tier.
  bool from_tier = false;
};

}  // namespace tunerd
