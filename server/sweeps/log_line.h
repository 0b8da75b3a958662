// The daemon's log line for a finished sweep.
#pragma once

#include <string>

#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// Names the problem, the best plain kernel, and the rewrite that beats it, if
// there is one.
std::string SweepLogLine(const v1::Entry& entry);

}  // namespace tunerd
