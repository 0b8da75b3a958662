// Checks of entries and pins that come from outside this machine's sweeps.
// Errors are InvalidArgument, and begin with the path of the field.
#pragma once

#include "absl/status/status.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// Whether a sweep could have made it: the problem is canonical, every ranked
// kernel is of its API and has passed verification, rewrites stand only in the
// fields named for them, and the numbers are sane.
absl::Status CheckEntry(const v1::Entry& entry);

// Whether `plan` is of a kernel in `entry`'s ranking or rewrites.
absl::Status CheckPlan(const v1::Entry& entry, const v1::Plan& plan);

absl::Status CheckPin(const v1::Pin& pin);

}  // namespace tunerd
