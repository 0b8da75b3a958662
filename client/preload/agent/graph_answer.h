// What the shim keeps of an answered heuristics query.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "client/preload/agent/served_plan.h"
#include "dnn/engines.h"

namespace tunerd::preload {

// The results of one heuristics query: tunerd's configurations, or lists of
// cuDNN's own.
class GraphAnswer {
 public:
  struct Served {
    ConfigParts parts;
    ServedEngine engine;
  };

  explicit GraphAnswer(std::vector<Served> served = {})
      : served_(std::move(served)) {}

  GraphAnswer(std::vector<Descriptor> heuristics,
              std::shared_ptr<const ServedProblem> problem)
      : heuristics_(std::move(heuristics)), unranked_{std::move(problem)} {}

  // Fills the caller's new configuration descriptors, and returns how many.
  absl::StatusOr<int64_t> Fill(
      absl::Span<const cudnnBackendDescriptor_t> configs) const;

  // An upper bound on the number that Fill returns.
  absl::StatusOr<int64_t> Count() const;

  // For one of the results that Fill gave.
  const ServedEngine& EngineAt(size_t index) const;

 private:
  std::vector<Served> served_;
  std::vector<Descriptor> heuristics_;  // Finalized.
  ServedEngine unranked_;               // Stands for each of their engines.
};

}  // namespace tunerd::preload
