#include "client/preload/agent/served_plan.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "client/cudnn/cudnn_device.h"
#include "client/cudnn/rewrite_checker.h"
#include "conv/choice.h"
#include "conv/problem.h"

namespace tunerd::preload {
namespace {

absl::StatusOr<Buffers> BuffersIn(const ShadowPack* pack,
                                  const v1::TensorUids& uids) {
  Buffers buffers;
  for (int i = 0; pack != nullptr && i < ShadowPack::kTensors; ++i) {
    if (pack->uids[i] == uids.x()) buffers.x = pack->addresses[i];
    if (pack->uids[i] == uids.w()) buffers.w = pack->addresses[i];
    if (pack->uids[i] == uids.y()) buffers.y = pack->addresses[i];
  }
  if (pack == nullptr || buffers.x == nullptr || buffers.w == nullptr ||
      buffers.y == nullptr) {
    return absl::InvalidArgumentError(
        "the variant pack does not hold exactly x, w and y");
  }
  buffers.workspace = pack->workspace;
  return buffers;
}

}  // namespace

cudnnStatus_t ServedEngine::SetOn(cudnnBackendDescriptor_t config,
                                  cudnnBackendDescriptor_t plan) const {
  const Cudnn& cudnn = problem->cudnn;
  // cuDNN refuses a plan that has both a configuration and a stored form.
  if (stored_plan == nullptr) {
    return cudnn.BackendSetAttribute(plan,
                                     CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                                     CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &config);
  }
  // Frameworks set the handle only on the graph. A loaded plan has no graph,
  // and would crash without a handle of its own.
  const cudnnStatus_t status =
      cudnn.BackendSetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE,
                                CUDNN_TYPE_HANDLE, 1, &problem->handle);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  const std::string& json = stored_plan->json();
  return cudnn.BackendSetAttribute(
      plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
      static_cast<int64_t>(json.size() + 1), json.c_str());
}

ServedPlan::ServedPlan(ServedEngine engine) : engine_(std::move(engine)) {
  const ServedProblem& problem = *engine_.problem;
  if (IsNearest(*problem.decision)) {
    size_ratio_ = Flops(problem.requirement.problem()) /
                  Flops(problem.decision->tuned_problem());
    recurrence_.emplace(problem.requirement.problem(),
                        problem.decision->tuned_problem());
  }
  if (engine_.rewrite == nullptr) return;
  absl::StatusOr<rewrite::Executor> executor =
      BuildCheckedRewrite(problem.cudnn, problem.handle, problem.requirement,
                          *problem.decision, *engine_.rewrite);
  if (executor.ok()) {
    executor_ = *std::move(executor);
  } else {
    ReportFailure(executor.status());
  }
}

int64_t ServedPlan::ReportWorkspace(int64_t own_bytes) {
  if (!executor_) return own_bytes;
  workspace_reported_ = true;
  return std::max(own_bytes,
                  static_cast<int64_t>(executor_->workspace_bytes()));
}

bool ServedPlan::Execute(cudnnHandle_t handle, const ShadowPack* pack) {
  const bool rewritten = Rewrite(handle, pack);
  const ServedProblem& problem = *engine_.problem;
  const bool adds_times = problem.usage != nullptr && engine_.plain != nullptr;
  if (!adds_times && !recurrence_) return rewritten;

  const CudnnDevice device(problem.cudnn, handle);
  const bool captured = device.IsCapturing();
  if (adds_times) {
    AddTimes(rewritten ? *engine_.rewrite : *engine_.plain, *problem.usage);
    if (captured) problem.usage->captured = 1;
  }
  // A framework caches its plan and never asks about the size again, so only
  // the executions show that it comes back.
  if (recurrence_ && recurrence_->Count(captured)) {
    if (problem.usage != nullptr) problem.usage->recurring = 1;
    problem.resolver.SweepLater(device, problem.requirement.problem());
  }
  return rewritten;
}

void ServedPlan::AddTimes(const v1::Candidate& ran, Usage& usage) const {
  const double served_us = ran.timing().time_us();
  const ServedProblem& problem = *engine_.problem;
  const v1::Candidate& baseline = problem.decision->baseline();
  double heuristic_us = baseline.timing().time_us();
  // A pin and a limit on the workspace bind only a job that uses tunerd. Any
  // other cause of a slower kernel would rule the heuristic's pick out too.
  const bool may_lose =
      problem.decision->outcome() == v1::OUTCOME_PINNED ||
      !problem.requirement.AllowsWorkspace(std::llround(
          size_ratio_ * static_cast<double>(baseline.workspace_bytes())));
  if (!may_lose || heuristic_us == 0) {
    heuristic_us = std::max(heuristic_us, served_us);
  }
  usage.served_ns += std::llround(1e3 * size_ratio_ * served_us);
  usage.heuristic_ns += std::llround(1e3 * size_ratio_ * heuristic_us);
  if (&ran == engine_.rewrite) ++usage.rewritten_executions;
}

bool ServedPlan::Rewrite(cudnnHandle_t handle, const ShadowPack* pack) {
  if (!workspace_reported_ || failed_) return false;
  const absl::Status executed = ExecuteOn(handle, pack);
  if (!executed.ok()) {
    failed_ = true;
    ReportFailure(executed);
  }
  return executed.ok();
}

absl::Status ServedPlan::ExecuteOn(cudnnHandle_t handle,
                                   const ShadowPack* pack) const {
  ASSIGN_OR_RETURN(const Buffers buffers,
                   BuffersIn(pack, engine_.problem->uids));
  return ExecuteRewrite(*executor_, handle, buffers);
}

void ServedPlan::ReportFailure(const absl::Status& failure) const {
  const v1::Problem& problem = engine_.problem->requirement.problem();
  engine_.problem->resolver.Report(
      problem,
      absl::StrCat(FormatChoice(problem.pass(), engine_.plain->choice()),
                   " runs in place of the rewrite (", failure.message(), ")"));
}

}  // namespace tunerd::preload
