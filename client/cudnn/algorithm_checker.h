#pragma once

#include <memory>

#include "client/cudnn/kernel_checker.h"

namespace tunerd {

// Tries algorithms on the caller's tensors. Math and compute types go on a copy
// of the convolution descriptor, since other threads may be using the caller's.
class AlgorithmChecker : public KernelChecker {
 public:
  AlgorithmChecker(const Cudnn& cudnn, cudnnHandle_t handle,
                   const LegacyCall& call, const Requirement& requirement);

 private:
  absl::StatusOr<uint64_t> Try(const v1::Choice& choice) override;
  std::vector<v1::Candidate> Suggestions(v1::DataType compute_type,
                                         bool last_resorts) override;

  // The caller's call, with these types.
  absl::StatusOr<LegacyCall> CallWith(v1::DataType compute_type,
                                      v1::MathType math_type);

  const Cudnn& cudnn_;
  cudnnHandle_t handle_;
  const LegacyCall call_;
  std::shared_ptr<cudnnConvolutionStruct> copy_;
};

}  // namespace tunerd
