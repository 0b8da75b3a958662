// The problem lists that `tunerctl run` makes of its job's log.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "tunerd/job/job.pb.h"

namespace tunerd::ctl {

// Equal for problems that differ only in their batch and spatial sizes.
std::string KeyAtAnySize(const v1::Problem& problem);

// Writes each layer once, with its passes, in the order of first use. Its count
// is its executions over those of the rarest layer, which is taken to run once
// in a step. A size that its layer seldom has counts 0, and a layer whose
// executions were not seen counts 1.
absl::Status SaveShapes(absl::Span<const job::Record> records,
                        const std::string& path);

}  // namespace tunerd::ctl
