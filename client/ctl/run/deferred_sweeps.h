// The sweeps that a job could not see to, which `tunerctl run` takes up once it
// has ended.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "tunerd/job/job.pb.h"

namespace tunerd::ctl {

// The records whose sweeps were deferred, one for each daemon and case.
std::vector<job::Record> DeferredSweeps(absl::Span<const job::Record> log);

// Tunes each case deeply, until `max_wait` is over. The error says how many are
// left, and why.
absl::Status RunSweeps(absl::Span<const job::Record> sweeps,
                       absl::Duration max_wait);

}  // namespace tunerd::ctl
