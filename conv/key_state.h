#pragma once

#include <optional>
#include <vector>

#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// Everything stored that affects the answer for one key.
struct KeyState {
  std::optional<v1::Entry> entry;
  std::optional<v1::Pin> pin;
  std::vector<v1::Denial> denials;  // The owner's, without the built-in ones.

  // The entry could not be written, and is only in a daemon's memory.
  bool not_stored = false;
  // The entry has just been taken from the shared tier.
  bool from_tier = false;
};

}  // namespace tunerd
