#include "client/cudnn/kernel_checker.h"

#include "client/resolver/decisions.h"

namespace tunerd {

bool KernelChecker::Check(const v1::Candidate& stored) {
  const bool substitute = any_refused_ && !any_passed_;
  if (!requirement_.Accepts(stored) ||
      (substitute && IsSlowerThanHeuristic(decision_, stored))) {
    return false;
  }
  const absl::StatusOr<uint64_t> bytes = Try(stored);
  const bool passed =
      bytes.ok() && requirement_.AllowsWorkspace(*bytes) &&
      (IsNearest(decision_) || HasSweptWorkspace(stored, *bytes));
  if (passed) workspace_bytes_ = *bytes;
  (passed ? any_passed_ : any_refused_) = true;
  return passed;
}

absl::StatusOr<KernelChecker::Selection> KernelChecker::SelectOne() {
  std::optional<v1::Candidate> suggested;
  if (!PrefersStoredKernels(decision_)) suggested = FirstSuggestion();
  if (suggested) return Selection{*suggested};
  for (const v1::Candidate* stored : Ranked(decision_)) {
    if (Check(*stored)) return Selection{*stored, stored};
  }
  if (PrefersStoredKernels(decision_)) suggested = FirstSuggestion();
  if (suggested) return Selection{*suggested};
  return absl::UnimplementedError(
      "cuDNN has no kernel for this convolution within the constraints");
}

std::optional<v1::Candidate> KernelChecker::FirstSuggestion() {
  for (const bool fallback : {false, true}) {
    for (const v1::DataType compute_type : requirement_.ComputeTypes()) {
      for (v1::Candidate& candidate : Suggestions(compute_type, fallback)) {
        // Trying may run a compiler, so the notes are looked at first.
        if (!requirement_.Accepts(candidate)) continue;
        const absl::StatusOr<uint64_t> bytes = Try(candidate);
        if (!bytes.ok()) continue;
        candidate.set_workspace_bytes(*bytes);
        if (requirement_.Accepts(candidate)) return candidate;
      }
    }
  }
  return std::nullopt;
}

}  // namespace tunerd
