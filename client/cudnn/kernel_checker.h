// Tries the kernels that a daemon served on the caller's own problem. The C++
// library and the preload agent hand out no kernel that has not passed here.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cudnn/requirement.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// Holds the rules that both of cuDNN's APIs share. A subclass knows how to ask
// cuDNN about one kernel. Each checker serves one decision, on one thread.
class KernelChecker {
 public:
  struct Selection {
    v1::Candidate candidate;
    // Points into the decision. Null if the kernel is the heuristic's.
    const v1::Candidate* stored = nullptr;
  };

  virtual ~KernelChecker() = default;

  // Whether the caller may be given `stored`, a kernel of the decision. Call it
  // in the ranking's order. A kernel is rejected if:
  // - the requirement does not accept it;
  // - cuDNN refuses it for the caller's problem;
  // - cuDNN asks for another workspace size than in the sweep, which means that
  //   it would not run the kernel that was verified. The answer of a nearest
  //   size only has to keep within the requirement's limit;
  // - it would head the list only because cuDNN rejected a faster one, and the
  //   sweep found it slower than the heuristic's pick.
  bool Check(const v1::Candidate& stored);

  // What Try has returned for the kernel that Check last accepted.
  uint64_t workspace_bytes() const { return workspace_bytes_; }

  // For a caller who takes one kernel: the first stored kernel that passes
  // Check, or else the heuristic's first that meets the requirement. The order
  // is reversed if the decision prefers the heuristic. Unimplemented if there
  // is no kernel.
  absl::StatusOr<Selection> SelectOne();

 protected:
  // Both arguments must outlive the checker.
  KernelChecker(const Requirement& requirement, const v1::Decision& decision)
      : requirement_(requirement), decision_(decision) {}

  const Requirement& requirement() const { return requirement_; }
  const v1::Decision& decision() const { return decision_; }
  bool any_passed() const { return any_passed_; }

  // Asks cuDNN whether the kernel can run, and returns the workspace size that
  // it needs. Where finding out the size is too costly, returns the
  // candidate's own.
  virtual absl::StatusOr<uint64_t> Try(const v1::Candidate& candidate) = 0;

  // Whether cuDNN sizes the workspace of `stored` as it did in the sweep, given
  // that Try has returned `bytes`.
  virtual bool HasSweptWorkspace(const v1::Candidate& stored, uint64_t bytes) {
    return bytes == stored.workspace_bytes();
  }

  // The suggestions of cuDNN's heuristic, best first and with their notes. With
  // `fallback`, the slow kernels that it keeps for when none of those will do.
  virtual std::vector<v1::Candidate> Suggestions(v1::DataType compute_type,
                                                 bool fallback) = 0;

 private:
  std::optional<v1::Candidate> FirstSuggestion();

  const Requirement& requirement_;
  const v1::Decision& decision_;
  uint64_t workspace_bytes_ = 0;
  bool any_passed_ = false;
  bool any_refused_ = false;
};

}  // namespace tunerd
