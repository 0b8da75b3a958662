#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "dnn/legacy.h"

namespace tunerd {

// What a caller who holds legacy descriptors needs of a kernel.
struct Requirement {
  // InvalidArgument if cuDNN cannot read the descriptors. `alignments` are
  // those of x, w and y.
  static absl::StatusOr<Requirement> Read(const Cudnn& cudnn,
                                          const LegacyCall& call, v1::Api api,
                                          const int (&alignments)[3],
                                          const v1::Constraints& constraints);

  bool Accepts(const v1::Candidate& candidate) const;

  // The problem's own, then any that may take its place.
  std::vector<v1::DataType> ComputeTypes() const;

  // One of those, or the descriptor's own if tunerd has no name for that.
  cudnnDataType_t CudnnComputeType(v1::DataType type) const {
    return type == v1::DATA_TYPE_UNSPECIFIED ? compute_type : ToCudnn(type);
  }

  const v1::Problem& problem() const { return key.problem(); }

  // Why tunerd does not tune such a convolution, as with one of integers. The
  // problem is canonical only if this is OK.
  absl::Status tunable;
  v1::Key key;  // Without a device.
  v1::Constraints constraints;
  // The descriptor's own.
  v1::MathType math_type = v1::MATH_TYPE_DEFAULT;
  cudnnDataType_t compute_type = CUDNN_DATA_FLOAT;
};

}  // namespace tunerd
