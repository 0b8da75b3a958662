// Why one query got the kernel that it got. No I/O here.
#pragma once

#include <string>
#include <vector>

#include "tunerd/v1/tuner.pb.h"

namespace tunerd::ctl {

// One kernel, and why it was or was not served.
struct ExplainedKernel {
  // kServed is the plain kernel of the answer, and kRewritten its rewrite.
  enum Verdict { kServed, kLost, kUnfit, kDenied, kRejected, kRewritten };

  v1::Candidate candidate;  // Of a rejected kernel, perhaps the choice alone.
  int place = 0;            // In PlacedCandidates, from 1; or 0.
  bool baseline = false;
  bool pinned = false;
  Verdict verdict = kLost;
  v1::Failure::Cause cause = v1::Failure::CAUSE_UNSPECIFIED;
  std::string why;

  // "served", "lost" and so on.
  const char* VerdictName() const;
};

// The ranking, then the rewrites. Users name a kernel by its place in this.
std::vector<v1::Candidate> PlacedCandidates(const v1::Entry& entry);

// Returns those in order, then the pin and the baseline if they are not among
// them, then the failed kernels and rewrites. `decision` is the daemon's answer
// for `constraints`. An `entry` that is not stored has only its key.
std::vector<ExplainedKernel> Explain(const v1::Entry& entry,
                                     const v1::ListRulesResponse& rules,
                                     const v1::Constraints& constraints,
                                     const v1::Decision& decision);

}  // namespace tunerd::ctl
