// How a client reads a daemon's decision.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// Shared, because its stored plans are large.
using Advice = std::shared_ptr<const v1::Decision>;

// The pick and then the alternatives. They point into `decision`.
std::vector<const v1::Candidate*> Ranked(const v1::Decision& decision);

// The stored plan of `choice`, or null.
const v1::Plan* StoredPlan(const v1::Decision& decision,
                           const v1::Choice& choice);

// Whether the sweep found `candidate` slower than the heuristic's pick. It is
// then no substitute for a better kernel that turns out not to work.
bool IsBehindHeuristic(const v1::Decision& decision,
                       const v1::Candidate& candidate);

struct Provenance {
  v1::Outcome outcome;  // OUTCOME_MISS stands for cuDNN's heuristic.
  std::string reason;
};

// `served` is the one of Ranked(decision) that the caller got, or null if it
// got the heuristic.
Provenance Explain(const v1::Decision& decision, const v1::Candidate* served);

// "cache", "swept", "pinned" or "heuristic".
const char* SourceName(v1::Outcome outcome);

}  // namespace tunerd
