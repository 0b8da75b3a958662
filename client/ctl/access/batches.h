// Sends a list of any length in batches that a daemon accepts.
#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/ctl/access/daemons.h"
#include "client/ctl/output/results.h"

namespace tunerd::ctl {

// Each of these fills in the request's caller and problems, and returns one
// answer for each case, in order.

absl::StatusOr<std::vector<Answer>> DecideAll(const TunerClient& tuner,
                                              v1::DecideRequest request,
                                              absl::Span<const Case> cases);

// Called with the number of cases answered so far, and the case that the daemon
// last reported on.
using TuneProgress = std::function<void(size_t done, const Case& current)>;

// Shows the progress through `total` cases on `out`.
TuneProgress ProgressBar(size_t total, Console& out);

// If a call fails, the answers so far are kept and the rest are that error.
std::vector<Answer> TuneAll(const TunerClient& tuner, v1::TuneRequest request,
                            absl::Span<const Case> cases,
                            const TuneProgress& progress);

}  // namespace tunerd::ctl
