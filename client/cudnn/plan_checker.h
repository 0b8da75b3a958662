#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "client/cudnn/kernel_checker.h"
#include "dnn/engines.h"
#include "dnn/plan.h"

namespace tunerd {

// What checking an engine has produced.
struct CheckedEngine {
  ConfigParts parts;
  // The daemon's compiled plan, if there is one and it can be loaded. Points
  // into the decision.
  const v1::Plan* stored_plan = nullptr;
  // Empty only where the plan was left to a framework.
  std::optional<ExecutionPlan> plan;
};

// Tries engines of the graph API. A stored plan is loaded in place of
// compiling; if it does not load, the engine is compiled after all.
//
// `requirement` must be tunable. It and `decision` must outlive the checker.
class PlanChecker : public KernelChecker {
 public:
  // For the C++ library: builds the graph, and the plan of each engine tried.
  PlanChecker(const Cudnn& cudnn, Target target, v1::TensorUids uids,
              const Requirement& requirement, const v1::Decision& decision);

  // For a framework that has built `graph` and will build the plans itself.
  // Any plan made here is made twice, which slows the job's first step. So
  // cuDNN checks every engine's configuration against the graph, but:
  // - a plan is built only for the engine that heads the list, and not if that
  //   needs compiling. The exception is a nearest size under a workspace limit,
  //   whose workspace is not known otherwise;
  // - stored plans are loaded only until one has loaded on the device.
  PlanChecker(const Graph& graph, const Requirement& requirement,
              const v1::Decision& decision);

  // The engine that Check or SelectOne has just accepted.
  const CheckedEngine& engine() const { return *engine_; }

 private:
  absl::StatusOr<uint64_t> Try(const v1::Candidate& candidate) override;
  bool HasSweptWorkspace(const v1::Candidate& stored, uint64_t bytes) override;
  std::vector<v1::Candidate> Suggestions(v1::DataType compute_type,
                                         bool fallback) override;

  const absl::StatusOr<Graph>& GraphFor(v1::DataType compute_type);
  // Gives `engine` the stored plan of `choice`, if there is one that loads.
  void UseStoredPlan(const v1::Choice& choice, CheckedEngine& engine) const;

  const Cudnn& cudnn_;
  const Target target_;
  const v1::TensorUids uids_;
  const bool framework_builds_plans_ = false;
  std::map<v1::DataType, absl::StatusOr<Graph>> graphs_;
  std::optional<CheckedEngine> engine_;
};

}  // namespace tunerd
