#include "client/cudnn/requirement.h"

#include "base/status.h"
#include "client/cudnn/cudnn_device.h"
#include "conv/choice.h"
#include "conv/problem.h"
#include "conv/select.h"
#include "host/environment.h"

namespace tunerd {
namespace {

// Applies what holds for every convolution of this process.
Requirement NewRequirement(const Cudnn& cudnn,
                           const v1::Constraints& constraints) {
  Requirement requirement = {.constraints = constraints};
  if (EnvironmentValue("NVIDIA_TF32_OVERRIDE") == "0") {
    requirement.constraints.set_no_tf32(true);
  }
  *requirement.key.mutable_cudnn() = cudnn.version();
  if (const absl::StatusOr<CudaDevice> device = CallingThreadsDevice();
      device.ok()) {
    *requirement.key.mutable_device() = device->model;
  }
  return requirement;
}

// Fills in what any convolution has, whether or not tunerd tunes it.
absl::Status ReadTypes(const Cudnn& cudnn, const LegacyCall& call,
                       Requirement& requirement) {
  if (call.x == nullptr || call.w == nullptr || call.y == nullptr ||
      call.convolution == nullptr) {
    return absl::InvalidArgumentError("x, w, convolution or y is null");
  }
  int count = 0;
  int unused[CUDNN_DIM_MAX];
  cudnnDataType_t dtype{};
  cudnnTensorFormat_t format{};
  cudnnConvolutionMode_t mode{};
  cudnnMathType_t math_type{};
  for (const cudnnStatus_t status :
       {cudnn.GetFilterNdDescriptor(call.w, CUDNN_DIM_MAX, &dtype, &format,
                                    &count, unused),
        cudnn.GetConvolutionNdDescriptor(call.convolution, CUDNN_DIM_MAX - 2,
                                         &count, unused, unused, unused, &mode,
                                         &requirement.compute_type),
        cudnn.GetConvolutionMathType(call.convolution, &math_type)}) {
    if (const absl::Status read = cudnn.Check(status, "reading a descriptor");
        !read.ok()) {
      return absl::InvalidArgumentError(read.message());
    }
  }
  requirement.math_type = FromCudnn(math_type);
  v1::Problem& problem = *requirement.key.mutable_problem();
  problem.set_pass(call.pass);
  problem.set_dtype(FromCudnn(dtype));
  problem.set_compute_type(FromCudnn(requirement.compute_type));
  return absl::OkStatus();
}

bool IsMetBy(const Requirement& requirement, const v1::Candidate& candidate) {
  return Fits(requirement.problem(), candidate, requirement.constraints) &&
         requirement.AllowsMathOf(candidate) &&
         !candidate.notes().down_converts() &&
         !(requirement.excludes && requirement.excludes(candidate)) &&
         FindDenial(requirement.key, candidate.choice(), {}) == nullptr;
}

}  // namespace

absl::StatusOr<Requirement> Requirement::Read(
    const Cudnn& cudnn, const LegacyCall& call, v1::Api api,
    const int (&alignments)[3], const v1::Constraints& constraints) {
  Requirement requirement = NewRequirement(cudnn, constraints);
  RETURN_IF_ERROR(ReadTypes(cudnn, call, requirement));

  absl::StatusOr<v1::Problem> problem = ReadProblem(cudnn, call);
  requirement.tunable = problem.status();
  if (problem.ok()) {
    problem->mutable_x()->set_alignment(alignments[0]);
    problem->mutable_w()->set_alignment(alignments[1]);
    problem->mutable_y()->set_alignment(alignments[2]);
    ASSIGN_OR_RETURN(*requirement.key.mutable_problem(),
                     Canonicalize(*problem));
  }
  requirement.key.mutable_problem()->set_api(api);
  return requirement;
}

Requirement Requirement::ForProblem(const Cudnn& cudnn,
                                    const v1::Problem& problem) {
  Requirement requirement = NewRequirement(cudnn, {});
  *requirement.key.mutable_problem() = problem;
  requirement.compute_type = ToCudnn(problem.compute_type());
  return requirement;
}

bool Requirement::Accepts(const v1::Candidate& candidate) const {
  const ChoiceKind kind = problem().api() == v1::API_LEGACY
                              ? ChoiceKind::kAlgorithm
                              : ChoiceKind::kEngine;
  return KindOf(candidate.choice()) == kind && IsMetBy(*this, candidate);
}

bool Requirement::AcceptsRewrite(const v1::Candidate& candidate) const {
  return IsRewrite(candidate.choice()) && IsMetBy(*this, candidate);
}

bool Requirement::AllowsMathOf(const v1::Candidate& candidate) const {
  if (math_type == v1::MATH_TYPE_FMA) return !candidate.notes().tensor_core();
  const bool forbids_tensor_ops = default_math_forbids_tensor_ops &&
                                  math_type == v1::MATH_TYPE_DEFAULT &&
                                  ElementBytes(problem().dtype()) <= 2;
  return !forbids_tensor_ops ||
         candidate.choice().algorithm().math_type() != v1::MATH_TYPE_TENSOR_OP;
}

std::vector<v1::DataType> Requirement::ComputeTypes() const {
  const v1::DataType own = problem().compute_type();
  if (own == v1::DATA_TYPE_F16 && constraints.allow_f32_compute()) {
    return {own, v1::DATA_TYPE_F32};
  }
  return {own};
}

}  // namespace tunerd
