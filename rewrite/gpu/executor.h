// Runs a rewrite. The worker that verifies it and the job that uses it both run
// this code.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "dnn/plan.h"
#include "rewrite/gpu/copier.h"
#include "rewrite/schedule.h"

namespace tunerd::rewrite {

// A rewrite that is ready to run. As with a cuDNN plan, one thread at a time
// may execute it, and it must be destroyed before its handle.
class Executor {
 public:
  // Builds the inner plan and loads the copy kernels into the calling thread's
  // context. `choice` is a rewrite, and `problem` is canonical. Unimplemented
  // if the recipe does not apply, or cuDNN or the driver refuses a part.
  static absl::StatusOr<Executor> Build(const Cudnn& cudnn,
                                        const Target& target,
                                        const v1::Problem& problem,
                                        const v1::Choice& choice);

  // For the temporaries and the inner engine together.
  uint64_t workspace_bytes() const {
    return schedule_.temporary_bytes + plan_.workspace_bytes;
  }
  // The inner engine's. The copies are deterministic and round no input.
  const v1::Notes& notes() const { return notes_; }

  // Enqueues the copies and the inner plan on the handle's stream. It neither
  // allocates GPU memory nor waits. `buffers` are the outer problem's; their
  // workspace holds workspace_bytes(), and its stated size is not read.
  //
  // After an error the inputs are unchanged, so a plain kernel can run instead.
  absl::Status Execute(cudnnHandle_t handle, const Buffers& buffers) const;

 private:
  Executor(Schedule schedule, ExecutionPlan plan, v1::Notes notes)
      : schedule_(std::move(schedule)),
        plan_(std::move(plan)),
        notes_(std::move(notes)) {}

  Schedule schedule_;
  ExecutionPlan plan_;
  v1::Notes notes_;
  std::vector<Copier> packs_;  // In the schedule's order.
  std::optional<Copier> unpack_;
};

// The graph of the recipe's inner problem, for asking cuDNN about its engines.
// Unimplemented if the recipe does not apply.
absl::StatusOr<Graph> BuildInnerGraph(const Cudnn& cudnn, const Target& target,
                                      const v1::Problem& problem,
                                      const v1::Recipe& recipe,
                                      v1::DataType compute_type);

}  // namespace tunerd::rewrite
