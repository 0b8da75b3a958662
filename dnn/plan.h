// Execution plans of cuDNN's backend API.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "dnn/graph.h"

namespace tunerd {

// A finalized plan. Copies share it.
struct ExecutionPlan {
  Descriptor descriptor;
  uint64_t workspace_bytes;
};

// From a finalized configuration. This is where an engine that is compiled at
// run time takes its time. Unimplemented if cuDNN refuses.
absl::StatusOr<ExecutionPlan> BuildPlan(const Target& target,
                                        const Descriptor& config);

// The same from a choice.
absl::StatusOr<ExecutionPlan> BuildPlan(const Graph& graph,
                                        const v1::Engine& engine);

// The text holds the compiled code, and the tensors' ids, strides and
// alignment.
absl::StatusOr<std::string> SerializePlan(const ExecutionPlan& plan);
absl::StatusOr<ExecutionPlan> LoadPlan(const Cudnn& cudnn, const Target& target,
                                       const std::string& json);

// Enqueues the plan on the handle's stream.
absl::Status Execute(const ExecutionPlan& plan, cudnnHandle_t handle,
                     const Buffers& buffers,
                     const v1::TensorUids& uids = DefaultUids());

}  // namespace tunerd
