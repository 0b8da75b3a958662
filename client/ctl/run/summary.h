// What `tunerctl run` makes of its job's log.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/ctl/command.h"
#include "tunerd/job/job.pb.h"

namespace tunerd::ctl {

// "120 hits, 3 sweeps, 0 misses; 1.23 s spent".
std::string SummaryLine(absl::Span<const job::Record> records);

// A line for each problem that got no kernel, with the cause.
std::vector<std::string> MissLines(absl::Span<const job::Record> records);

// Writes the problems as a problem list, each once, in the order of first use.
absl::Status SaveShapes(absl::Span<const job::Record> records,
                        const std::string& path);

// Saves the problems that a deep sweep could improve in the user's cache
// folder, and returns a line for each cuDNN with the command that tunes them.
absl::StatusOr<std::vector<std::string>> SuggestTuning(
    absl::Span<const job::Record> records, const Globals& globals);

}  // namespace tunerd::ctl
