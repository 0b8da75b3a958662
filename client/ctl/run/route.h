#pragma once

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "tunerd/job/job.pb.h"

namespace tunerd::ctl {

// For each step of reaching a job's daemon. A job's end is not held up for
// long.
inline constexpr absl::Duration kRouteTimeout = absl::Seconds(3);

// Makes sure that the daemon which answered `route` listens. The user's own is
// started again: it exits when it is idle, as it is for most of a long job.
absl::Status EnsureListening(const job::Record& route);

}  // namespace tunerd::ctl
