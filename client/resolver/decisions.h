// How a client reads a daemon's decision.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// Decisions are shared and not copied, because their stored plans are large.
using SharedDecision = std::shared_ptr<const v1::Decision>;

// Whether the stored kernels go before cuDNN's heuristic. They do not if there
// are none, or if the heuristic's pick may be faster.
bool PrefersStoredKernels(const v1::Decision& decision);

// Whether the decision's times and workspace sizes are those of another size.
inline bool IsNearest(const v1::Decision& decision) {
  return decision.outcome() == v1::OUTCOME_NEAREST;
}

// The pick and then the alternatives. They point into `decision`.
std::vector<const v1::Candidate*> Ranked(const v1::Decision& decision);

// The decision's rewrite and then its others. They point into `decision`.
std::vector<const v1::Candidate*> RankedRewrites(const v1::Decision& decision);

// Whether to run `rewrite` in place of `plain`, both of `decision`. The
// decision's own rewrite always goes first, because it may be pinned.
bool Replaces(const v1::Decision& decision, const v1::Candidate& rewrite,
              const v1::Candidate& plain);

// Whether `rewrite`, of `decision`, may run for `problem`. The daemon checks
// that for the size that it is asked about, but LayerCache gives its answer to
// other sizes too.
bool HoldsAtThisSize(const v1::Decision& decision, const v1::Candidate& rewrite,
                     const v1::Problem& problem);

// The stored plan of `choice`, or null.
const v1::Plan* StoredPlan(const v1::Decision& decision,
                           const v1::Choice& choice);

// Whether the sweep found `candidate` slower than the heuristic's pick.
bool IsSlowerThanHeuristic(const v1::Decision& decision,
                           const v1::Candidate& candidate);

// Where the kernel that a caller got came from, and why.
struct AnswerSource {
  v1::Outcome outcome;  // OUTCOME_MISS stands for cuDNN's heuristic.
  std::string reason;
};

// `served` is the decision's kernel or rewrite that the caller got, or null if
// it got the heuristic.
AnswerSource ExplainSource(const v1::Decision& decision,
                           const v1::Candidate* served);

// "cache", "swept", "pinned", "nearest" or "heuristic".
const char* SourceName(v1::Outcome outcome);

}  // namespace tunerd
