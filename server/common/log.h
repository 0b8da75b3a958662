// The daemon's log, on standard error: one line a message, with control
// characters escaped, since messages may quote what clients sent.
#pragma once

#include "absl/strings/string_view.h"

namespace tunerd {

void LogInfo(absl::string_view message);
void LogWarning(absl::string_view message);
void LogError(absl::string_view message);

}  // namespace tunerd
