// The step from a daemon's decision to a kernel that works for the caller.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cudnn/requirement.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// Tries kernels of one API on the caller's own problem.
class KernelChecker {
 public:
  struct Verdict {
    v1::Candidate candidate;
    const v1::Candidate* stored = nullptr;  // Null if it is the heuristic's.
  };

  virtual ~KernelChecker() = default;

  // The first of the decision's kernels that is acceptable and works, else the
  // heuristic's. The last Try that succeeded was the verdict's. Unimplemented
  // if there is no kernel.
  absl::StatusOr<Verdict> Choose(const v1::Decision& decision);

  // Whether one of the decision's kernels may be served: it is acceptable, and
  // cuDNN asks for the workspace that it asked for in the sweep. Ask in the
  // ranking's order.
  bool Confirms(const v1::Decision& decision, const v1::Candidate& stored);

 protected:
  // `requirement` must outlive it.
  explicit KernelChecker(const Requirement& requirement)
      : requirement_(requirement) {}

  const Requirement& requirement() const { return requirement_; }

  // Returns the workspace that the kernel needs.
  virtual absl::StatusOr<uint64_t> Try(const v1::Choice& choice) = 0;

  // cuDNN's own suggestions, best first and with their notes. The last resorts
  // are asked for only if no other will do.
  virtual std::vector<v1::Candidate> Suggestions(v1::DataType compute_type,
                                                 bool last_resorts) = 0;

 private:
  std::optional<v1::Candidate> FirstSuggestion();

  const Requirement& requirement_;
  bool any_confirmed_ = false;
  bool any_refused_ = false;
};

}  // namespace tunerd
