// Runs a rewrite behind a framework's own plan.
//
// The framework is served a plain engine, the carrier, and builds cuDNN's plan
// for it. That plan then reports the larger of the two workspaces, and
// executing it runs the rewrite. Whatever fails, the plan is still a plain one.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "client/cudnn/requirement.h"
#include "client/preload/agent/recurrence.h"
#include "client/preload/agent_api.h"
#include "client/resolver/resolver.h"
#include "rewrite/gpu/executor.h"

namespace tunerd::preload {

// A framework's graph, and the decision that its query was answered from.
struct ServedProblem {
  Resolver& resolver;
  const Cudnn& cudnn;
  cudnnHandle_t handle;
  v1::TensorUids uids;
  Requirement requirement;
  SharedDecision decision;
  Usage* usage;  // May be null.
};

// One engine of the answer. The pointers point into the decision.
struct ServedEngine {
  // Gives `plan` the engine: as the daemon compiled it, or else by `config`.
  cudnnStatus_t SetOn(cudnnBackendDescriptor_t config,
                      cudnnBackendDescriptor_t plan) const;

  std::shared_ptr<const ServedProblem> problem;
  const v1::Candidate* plain = nullptr;    // Null if it is the heuristic's.
  const v1::Candidate* rewrite = nullptr;  // Null unless it is a carrier.
  const v1::Plan* stored_plan = nullptr;
};

// What stands behind the framework's finalized plan for a served engine. As
// thread-safe as that plan. A forked child may use it.
class ServedPlan {
 public:
  // Builds the engine's rewrite, if it has one, on the calling thread's device.
  explicit ServedPlan(ServedEngine engine);

  // The workspace size to tell the framework, given that of its own plan. Only
  // after this call can the framework's workspace hold the rewrite, so no
  // rewrite runs before it.
  int64_t ReportWorkspace(int64_t own_bytes);

  // Enqueues the rewrite on the handle's stream, without allocating GPU memory
  // or waiting. Returns false if the framework's own plan must run instead.
  // Either way it counts the execution, and queues a sweep if this is a nearest
  // size that keeps coming back.
  bool Execute(cudnnHandle_t handle, const ShadowPack* pack);

 private:
  bool Rewrite(cudnnHandle_t handle, const ShadowPack* pack);
  void AddTimes(const v1::Candidate& ran, Usage& usage) const;
  absl::Status ExecuteOn(cudnnHandle_t handle, const ShadowPack* pack) const;
  void ReportFailure(const absl::Status& failure) const;

  const ServedEngine engine_;
  // This problem's work over that of the problem that was timed.
  double size_ratio_ = 1;
  std::optional<Recurrence> recurrence_;  // Only for a nearest size.
  std::optional<rewrite::Executor> executor_;
  std::atomic<bool> workspace_reported_ = false;
  // A rewrite that has failed once is not tried again, so that a plan does not
  // alternate between two roundings.
  std::atomic<bool> failed_ = false;
};

}  // namespace tunerd::preload
