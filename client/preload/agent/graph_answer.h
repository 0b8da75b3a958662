// What the shim keeps of an answered heuristics query.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/preload/agent_api.h"
#include "dnn/engines.h"

namespace tunerd::preload {

// A plan that the daemon has compiled, for the handle of a caller's graph.
struct LoadablePlan {
  cudnnStatus_t SetOn(cudnnBackendDescriptor_t plan) const;

  const Cudnn* cudnn;
  cudnnHandle_t handle;
  std::shared_ptr<const std::string> json;
};

// The results of one heuristics query: tunerd's configurations, or lists of
// cuDNN's own.
class GraphAnswer {
 public:
  struct Served {
    ConfigParts parts;
    std::optional<LoadablePlan> plan;
  };

  GraphAnswer(std::vector<Served> served, std::vector<Descriptor> heuristics)
      : served_(std::move(served)), heuristics_(std::move(heuristics)) {}

  // Fills the caller's new configuration descriptors, and returns how many.
  absl::StatusOr<int64_t> Fill(
      absl::Span<const cudnnBackendDescriptor_t> configs) const;

  // An upper bound on the number that Fill returns.
  absl::StatusOr<int64_t> Count() const;

  // Null if that result has none.
  const LoadablePlan* PlanOf(size_t index) const;

 private:
  std::vector<Served> served_;
  std::vector<Descriptor> heuristics_;  // Finalized.
};

}  // namespace tunerd::preload
