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

// Queues a background sweep of each size that kept coming back but ran none of
// its nearest answer's kernels. The job asks only for those whose plans it
// serves.
absl::Status QueueUnservedSizes(absl::Span<const job::Record> log);

}  // namespace tunerd::ctl
