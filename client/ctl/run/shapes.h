// The problem lists that `tunerctl run` makes of its job's log.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/ctl/command.h"
#include "tunerd/job/job.pb.h"

namespace tunerd::ctl {

// Writes each layer once, with its passes, in the order of first use. Its count
// is its executions over those of the rarest layer, which is taken to run once
// in a step. A size that its layer seldom has counts 0, and a layer whose
// executions were not seen counts 1.
absl::Status SaveShapes(absl::Span<const job::Record> records,
                        const std::string& path);

struct TuningAdvice {
  size_t cases;
  std::string command;
  bool is_new;    // No earlier run has advised tuning these cases.
  bool deferred;  // The job could not wait for some of their sweeps.
};

// Saves the problems that a deep sweep could improve in the user's cache
// folder, and returns for each cuDNN the command that tunes them.
absl::StatusOr<std::vector<TuningAdvice>> SuggestTuning(
    absl::Span<const job::Record> records, const Globals& globals);

}  // namespace tunerd::ctl
