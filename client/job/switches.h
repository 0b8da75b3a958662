// Environment variables that are on or off. The preload shim includes this too,
// so it needs nothing but the C library.
#pragma once

#include <strings.h>

#include <cstdlib>
#include <initializer_list>

namespace tunerd {

enum class Switch { kOff, kOn, kInvalid };

inline Switch ReadSwitch(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) return Switch::kOff;
  for (const char* word : {"1", "true", "yes", "on"}) {
    if (strcasecmp(value, word) == 0) return Switch::kOn;
  }
  for (const char* word : {"", "0", "false", "no", "off"}) {
    if (strcasecmp(value, word) == 0) return Switch::kOff;
  }
  return Switch::kInvalid;
}

}  // namespace tunerd
