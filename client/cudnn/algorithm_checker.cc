#include "client/cudnn/algorithm_checker.h"

#include "base/status.h"
#include "dnn/algorithms.h"

namespace tunerd {

AlgorithmChecker::AlgorithmChecker(const Cudnn& cudnn, cudnnHandle_t handle,
                                   const LegacyCall& call,
                                   const Requirement& requirement,
                                   const v1::Decision& decision)
    : KernelChecker(requirement, decision),
      cudnn_(cudnn),
      handle_(handle),
      call_(call) {
  cudnnConvolutionDescriptor_t copy = nullptr;
  if (cudnn.CreateConvolutionDescriptor(&copy) == CUDNN_STATUS_SUCCESS) {
    copy_.reset(copy, cudnn.DestroyConvolutionDescriptor);
  }
}

absl::StatusOr<uint64_t> AlgorithmChecker::Try(const v1::Candidate& candidate) {
  const v1::Choice& choice = candidate.choice();
  const v1::Algorithm& algorithm = choice.algorithm();
  ASSIGN_OR_RETURN(const LegacyCall call,
                   CallWith(choice.compute_type(), algorithm.math_type()));
  return WorkspaceBytes(cudnn_, handle_, call, algorithm.id());
}

std::vector<v1::Candidate> AlgorithmChecker::Suggestions(
    v1::DataType compute_type, bool fallback) {
  const v1::Problem& problem = requirement().problem();
  const bool f32 = problem.dtype() == v1::DATA_TYPE_F32;
  const bool fma = requirement().math_type == v1::MATH_TYPE_FMA ||
                   (f32 && requirement().constraints.no_tf32());
  const v1::MathType math_type =
      fma ? v1::MATH_TYPE_FMA : WidestMathType(problem.dtype());

  std::vector<v1::Algorithm> algorithms;
  if (fallback) {
    for (int id = 0; id < AlgorithmCount(problem.pass()); ++id) {
      algorithms.emplace_back().set_id(id);
      algorithms.back().set_math_type(math_type);
    }
  } else if (const auto call = CallWith(compute_type, math_type); call.ok()) {
    algorithms = SuggestAlgorithms(cudnn_, handle_, *call).value_or(algorithms);
  }

  std::vector<v1::Candidate> candidates;
  for (const v1::Algorithm& algorithm : algorithms) {
    v1::Candidate& candidate = candidates.emplace_back();
    *candidate.mutable_choice()->mutable_algorithm() = algorithm;
    candidate.mutable_choice()->set_compute_type(compute_type);
    *candidate.mutable_notes() =
        AlgorithmNotes(problem.pass(), problem.dtype(), algorithm);
  }
  return candidates;
}

absl::StatusOr<LegacyCall> AlgorithmChecker::CallWith(v1::DataType compute_type,
                                                      v1::MathType math_type) {
  LegacyCall call = call_;
  call.convolution = copy_.get();
  RETURN_IF_ERROR(
      cudnn_.Check(CopyConvolution(cudnn_, call_.convolution,
                                   requirement().CudnnComputeType(compute_type),
                                   ToCudnn(math_type), call.convolution),
                   "copying the convolution"));
  return call;
}

}  // namespace tunerd
