// Sends a list of any length in batches that a daemon accepts.
#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/ctl/access/daemons.h"
#include "client/ctl/output/results.h"

namespace tunerd::ctl {

// Each of these fills in the request's caller and problems, asks for rewrites,
// and returns one answer for each case, in order.

absl::StatusOr<std::vector<Answer>> DecideAll(const TunerClient& tuner,
                                              v1::DecideRequest request,
                                              absl::Span<const Case> cases);

// Called with a case's index and its final answer.
using AnswerVisitor = std::function<void(size_t index, const Answer& answer)>;

struct TunedList {
  std::vector<Answer> answers;
  // If a call failed, the answers until then are kept and the rest are this
  // error.
  absl::Status status;
};

// Shows its progress on `out`. `visit`, if given, gets every answer in the
// list's order, each as soon as it and those before it are known. What it
// writes to `out` is flushed.
TunedList TuneAll(const TunerClient& tuner, v1::TuneRequest request,
                  absl::Span<const Case> cases, Console& out,
                  const AnswerVisitor& visit = {});

}  // namespace tunerd::ctl
