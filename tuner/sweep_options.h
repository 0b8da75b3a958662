// What the caller of Sweep() decides.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "tuner/effort.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

struct SweepOptions {
  // effort.h says what each level means.
  v1::Effort effort = v1::EFFORT_QUICK;
  // How long a deep sweep searches. Final timing and verification come on top.
  absl::Duration budget = absl::Seconds(2);
  // Whether a kernel that cannot win is still worth some milliseconds, since it
  // may be the best under a limit on workspace.
  bool wants_small_workspaces = true;
  // Whether the second heuristic's whole list is tried, whatever the budget.
  bool tries_all_of_mode_b = false;
  // Discarded runs of a kernel before it is timed.
  int warmup = 1;
  // Tensors and workspace may take (free memory - reserve) * fraction.
  uint64_t reserve_bytes = uint64_t{256} << 20;
  double memory_fraction = 0.9;
  // One run of one kernel, or one FindEx, may take this long.
  absl::Duration candidate_timeout = absl::Seconds(10);
  // The whole sweep may take this long. A deep sweep gets its budget on top.
  absl::Duration deadline = absl::Seconds(60);
  // The kernels that the daemon's owner has denied. The built-in denials apply
  // as well.
  std::vector<v1::Denial> denials;
  // The entry that the cache holds for the key. Its kernels run again, and its
  // winner stays unless another is faster by more than the noise. Kernels that
  // it lists with a lasting failure are not tried.
  std::optional<v1::Entry> incumbent;
  // The incumbent was swept under other denials. Any result then replaces it,
  // and does not inherit its effort or budget.
  bool denials_changed = false;
  // If not null: lasting failures of this key that are in no entry yet. Those
  // kernels are not tried. A sweep that ends in an error adds its own failures
  // here. A sweep that gives an entry moves them all into the entry.
  std::vector<v1::Failure>* unstored_failures = nullptr;
};

// The budget that applies: none, unless the effort level explores.
inline absl::Duration ExplorationBudget(const SweepOptions& options) {
  return ParametersOf(options.effort).explores ? options.budget
                                               : absl::ZeroDuration();
}

}  // namespace tunerd
