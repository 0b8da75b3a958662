#pragma once

#include <memory>

#include "client/cudnn/kernel_checker.h"

namespace tunerd {

// Tries algorithms of the legacy API on the caller's descriptors. Math and
// compute types are set on a copy of the convolution descriptor, because other
// threads may be using the original.
class AlgorithmChecker : public KernelChecker {
 public:
  AlgorithmChecker(const Cudnn& cudnn, cudnnHandle_t handle,
                   const LegacyCall& call, const Requirement& requirement,
                   const v1::Decision& decision);

 private:
  absl::StatusOr<uint64_t> Try(const v1::Candidate& candidate) override;
  std::vector<v1::Candidate> Suggestions(v1::DataType compute_type,
                                         bool fallback) override;

  // The caller's descriptors, with the copy set to these types.
  absl::StatusOr<LegacyCall> CallWith(v1::DataType compute_type,
                                      v1::MathType math_type);

  const Cudnn& cudnn_;
  cudnnHandle_t handle_;
  const LegacyCall call_;
  std::shared_ptr<cudnnConvolutionStruct> copy_;
};

}  // namespace tunerd
