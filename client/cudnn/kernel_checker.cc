#include "client/cudnn/kernel_checker.h"

#include "client/resolver/advice.h"

namespace tunerd {

absl::StatusOr<KernelChecker::Verdict> KernelChecker::Choose(
    const v1::Decision& decision) {
  std::optional<v1::Candidate> suggested;
  if (decision.prefer_heuristic()) suggested = FirstSuggestion();
  if (suggested) return Verdict{*suggested};
  for (const v1::Candidate* stored : Ranked(decision)) {
    if (Confirms(decision, *stored)) return Verdict{*stored, stored};
  }
  if (!decision.prefer_heuristic()) suggested = FirstSuggestion();
  if (suggested) return Verdict{*suggested};
  return absl::UnimplementedError(
      "cuDNN has no kernel for this convolution within the constraints");
}

bool KernelChecker::Confirms(const v1::Decision& decision,
                             const v1::Candidate& stored) {
  const bool substitute = any_refused_ && !any_confirmed_;
  if (!requirement_.Accepts(stored) ||
      (substitute && IsBehindHeuristic(decision, stored))) {
    return false;
  }
  const absl::StatusOr<uint64_t> bytes = Try(stored.choice());
  const bool confirmed = bytes.ok() && *bytes == stored.workspace_bytes();
  (confirmed ? any_confirmed_ : any_refused_) = true;
  return confirmed;
}

std::optional<v1::Candidate> KernelChecker::FirstSuggestion() {
  for (const bool last_resorts : {false, true}) {
    for (const v1::DataType compute_type : requirement_.ComputeTypes()) {
      for (v1::Candidate& candidate : Suggestions(compute_type, last_resorts)) {
        // Trying may run a compiler, so the notes are looked at first.
        if (!requirement_.Accepts(candidate)) continue;
        const absl::StatusOr<uint64_t> bytes = Try(candidate.choice());
        if (!bytes.ok()) continue;
        candidate.set_workspace_bytes(*bytes);
        if (requirement_.Accepts(candidate)) return candidate;
      }
    }
  }
  return std::nullopt;
}

}  // namespace tunerd
