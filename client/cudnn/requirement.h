#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "dnn/legacy.h"

namespace tunerd {

// A caller's problem, with the conditions that a kernel must meet to run it.
struct Requirement {
  // Reads legacy descriptors. InvalidArgument if cuDNN cannot read them.
  // `alignments` are those of x, w and y.
  static absl::StatusOr<Requirement> Read(const Cudnn& cudnn,
                                          const LegacyCall& call, v1::Api api,
                                          const int (&alignments)[3],
                                          const v1::Constraints& constraints);

  // For a canonical problem whose caller states no constraints.
  static Requirement ForProblem(const Cudnn& cudnn, const v1::Problem& problem);

  // Whether the kernel is of the problem's API, meets the constraints and the
  // math type, keeps the precision of its inputs, and is not one of the
  // built-in denials.
  bool Accepts(const v1::Candidate& candidate) const;

  // The same for a rewrite, which Accepts never takes for a plain kernel.
  bool AcceptsRewrite(const v1::Candidate& candidate) const;

  // Lowers the limit on the workspace to `bytes`, if that is set and less.
  void LimitWorkspace(std::optional<uint64_t> bytes) {
    if (bytes && AllowsWorkspace(*bytes)) {
      constraints.set_max_workspace_bytes(*bytes);
    }
  }

  // The part of Accepts that concerns the workspace.
  bool AllowsWorkspace(uint64_t bytes) const {
    return !constraints.has_max_workspace_bytes() ||
           bytes <= constraints.max_workspace_bytes();
  }

  // The part of Accepts that concerns the descriptor's math type.
  bool AllowsMathOf(const v1::Candidate& candidate) const;

  // The problem's compute type, followed by any that may replace it.
  std::vector<v1::DataType> ComputeTypes() const;

  // cuDNN's value for one of those types. An unspecified type stands for the
  // descriptor's own, which tunerd has no name for.
  cudnnDataType_t CudnnComputeType(v1::DataType type) const {
    return type == v1::DATA_TYPE_UNSPECIFIED ? compute_type : ToCudnn(type);
  }

  const v1::Problem& problem() const { return key.problem(); }

  // OK if tunerd tunes such a convolution, and only then is the problem
  // canonical. Otherwise the reason, for example that the data are integers.
  absl::Status tunable;
  v1::Key key;
  v1::Constraints constraints;
  // If set, it names further kernels that are not accepted.
  std::function<bool(const v1::Candidate&)> excludes;
  // The types that the caller has set on its convolution descriptor.
  v1::MathType math_type = v1::MATH_TYPE_DEFAULT;
  cudnnDataType_t compute_type = CUDNN_DATA_FLOAT;
  // Callers of cuDNN's Find expect CUDNN_DEFAULT_MATH to keep 16-bit data off
  // the tensor cores. Callers of the C++ library leave the math type to tunerd.
  bool default_math_forbids_tensor_ops = false;
};

}  // namespace tunerd
