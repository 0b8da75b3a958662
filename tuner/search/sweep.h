// The search for one problem's best kernels.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "tuner/runner.h"
#include "tuner/sweep_options.h"
#include "tunerd/v1/entry.pb.h"
#include "tunerd/worker/worker.pb.h"

namespace tunerd {

struct SweepResult {
  // To be stored in place of the incumbent. Its ranking is empty if no kernel
  // passed, so that its failures are remembered all the same.
  v1::Entry entry;
  // The plans of the ranking's kernels that are compiled at run time.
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
