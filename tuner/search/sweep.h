// The search for one problem's best kernels.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tuner/runner.h"
#include "tunerd/v1/entry.pb.h"
#include "tunerd/worker/worker.pb.h"

namespace tunerd {

struct SweepOptions {
  v1::Effort effort = v1::EFFORT_QUICK;
  // How long a deep sweep searches. Final timing and verification come on top.
  absl::Duration budget = absl::Seconds(2);
  // Discarded runs of a kernel before it is timed.
  int warmup = 1;
  // Tensors and workspace may take (free memory - reserve) * fraction.
  uint64_t reserve_bytes = uint64_t{256} << 20;
  double memory_fraction = 0.9;
  // One run of one kernel, or one FindEx, may take this long.
  absl::Duration candidate_timeout = absl::Seconds(10);
  // The whole sweep may take this long, and a deep one its budget more.
  absl::Duration deadline = absl::Seconds(60);
  // The owner's. The built-in ones always hold.
  std::vector<v1::Denial> denials;
  // What the cache holds for the key. Its kernels run again, its winner stays
  // unless beaten by more than the noise, and what it rejected is not tried.
  std::optional<v1::Entry> incumbent;
  // If not null: lasting failures of this key that no entry holds. They are not
  // tried. A sweep that ends in an error adds its own, and one that gives an
  // entry moves them all there.
  std::vector<v1::Failure>* unstored_failures = nullptr;
};

struct SweepResult {
  // To be stored in place of the incumbent. Its ranking is empty if no kernel
  // passed, so that its failures are remembered all the same.
  v1::Entry entry;
  // Of the ranking's kernels that are compiled at run time.
  std::vector<v1::Plan> plans;
  // The GPU's memory once the sweep had freed its own. All zero if the worker
  // had gone by then.
  worker::Memory memory_after;
};

// Sweeps `key`, whose problem is canonical, and leaves no problem open. A
// kernel that fails is data in the entry. Errors: ResourceExhausted if the
// tensors do not fit, Unimplemented if cuDNN has no kernel for the problem,
// Aborted or DeadlineExceeded if opening it ended the worker, and the Runner's
// codes that end a sweep.
absl::StatusOr<SweepResult> Sweep(Runner& runner, const v1::Key& key,
                                  const SweepOptions& options);

}  // namespace tunerd
