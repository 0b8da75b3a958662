// The environment variables that configure the client. `tunerctl run` sets them
// (client/ctl/run/environment.cc), and settings.cc parses them.
//
// The preload shim includes this file, so it may use only the C library.
#pragma once

#include <strings.h>

#include <cstdlib>
#include <initializer_list>

namespace tunerd {

inline constexpr char kAutostartVariable[] = "TUNERD_AUTOSTART";
inline constexpr char kDisableVariable[] = "TUNERD_DISABLE";
inline constexpr char kExactSizesVariable[] = "TUNERD_EXACT_SIZES";
inline constexpr char kFrozenVariable[] = "TUNERD_FROZEN";
inline constexpr char kJobDirVariable[] = "TUNERD_JOB_DIR";
inline constexpr char kLogVariable[] = "TUNERD_LOG";
inline constexpr char kMaxWaitVariable[] = "TUNERD_MAX_WAIT";
inline constexpr char kMaxWorkspaceVariable[] = "TUNERD_MAX_WORKSPACE";
inline constexpr char kNoRewritesVariable[] = "TUNERD_NO_REWRITES";
inline constexpr char kOnMissVariable[] = "TUNERD_ON_MISS";
inline constexpr char kSocketVariable[] = "TUNERD_SOCKET";
inline constexpr char kStrictVariable[] = "TUNERD_STRICT";

// The variable's value. A variable that is not set counts as empty.
inline const char* ReadVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// The value of a variable that is either on or off.
enum class Switch { kOff, kOn, kInvalid };

inline Switch ParseSwitch(const char* value) {
  for (const char* word : {"1", "true", "yes", "on"}) {
    if (strcasecmp(value, word) == 0) return Switch::kOn;
  }
  for (const char* word : {"", "0", "false", "no", "off"}) {
    if (strcasecmp(value, word) == 0) return Switch::kOff;
  }
  return Switch::kInvalid;
}

}  // namespace tunerd
