#include "client/cudnn/rewrite_checker.h"

#include "base/status.h"
#include "client/resolver/decisions.h"
#include "dnn/context.h"

namespace tunerd {

absl::StatusOr<rewrite::Executor> BuildCheckedRewrite(
    const Cudnn& cudnn, cudnnHandle_t handle, const Requirement& requirement,
    const v1::Decision& decision, const v1::Candidate& rewrite) {
  if (!requirement.AcceptsRewrite(rewrite)) {
    return absl::UnimplementedError("it does not meet the constraints");
  }
  if (!HoldsAtThisSize(decision, rewrite, requirement.problem())) {
    return absl::UnimplementedError("it does not carry over to this size");
  }
  ASSIGN_OR_RETURN(
      rewrite::Executor executor,
      rewrite::Executor::Build(cudnn, {.handle = handle}, requirement.problem(),
                               rewrite.choice()));
  if (!requirement.AllowsWorkspace(executor.workspace_bytes())) {
    return absl::UnimplementedError("it needs too much workspace");
  }
  if (!IsNearest(decision) &&
      executor.workspace_bytes() != rewrite.workspace_bytes()) {
    return absl::UnimplementedError(
        "it needs another workspace size than in the sweep");
  }
  return executor;
}

absl::Status ExecuteRewrite(const rewrite::Executor& executor,
                            cudnnHandle_t handle, const Buffers& buffers) {
  // cuDNN gives such a thread its context. The driver, which launches the
  // copies, does not.
  RETURN_IF_ERROR(CudaContext::Current().status());
  return executor.Execute(handle, buffers);
}

}  // namespace tunerd
