#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "client/cudnn/plan_checker.h"
#include "client/preload/agent/graph_answer.h"
#include "client/preload/agent/shortlist.h"

namespace tunerd::preload {

// The engines to list for a decision, each tried on the framework's graph.
class EngineList {
 public:
  EngineList(std::shared_ptr<const ServedProblem> problem, const Graph& graph);

  // The plain kernels. Empty if none works.
  const Shortlist& plain() const { return plain_; }

  // Those and the carriers of rewrites, in the order in which to list them.
  std::vector<GraphAnswer::Served> WithRewrites();

 private:
  bool Works(const v1::Candidate& plain);
  bool CarrierWorks(const Listed& carrier);

  const std::shared_ptr<const ServedProblem> problem_;
  PlanChecker checker_;
  std::map<const v1::Candidate*, std::optional<CheckedEngine>> checked_;
  Shortlist plain_;
};

}  // namespace tunerd::preload
