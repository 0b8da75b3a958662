// Tries a rewrite that a daemon served on the caller's own problem, as
// kernel_checker.h does for plain kernels.
#pragma once

#include "absl/status/statusor.h"
#include "client/cudnn/requirement.h"
#include "rewrite/gpu/executor.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// Builds `rewrite`, one of `decision`, for the requirement's problem, on the
// calling thread's device. Fails, with the reason, if:
// - the requirement does not accept it;
// - its recipe does not apply, or cuDNN or the driver refuses a part;
// - it needs another workspace size than in the sweep, which means that it is
//   not what was verified. One from a nearest size only has to keep within the
//   requirement's limit.
absl::StatusOr<rewrite::Executor> BuildCheckedRewrite(
    const Cudnn& cudnn, cudnnHandle_t handle, const Requirement& requirement,
    const v1::Decision& decision, const v1::Candidate& rewrite);

// Executor::Execute, also on a thread that has not used CUDA yet.
absl::Status ExecuteRewrite(const rewrite::Executor& executor,
                            cudnnHandle_t handle, const Buffers& buffers);

}  // namespace tunerd
