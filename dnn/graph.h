// A problem as an operation graph of cuDNN's backend API.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "dnn/descriptor.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// What a graph is planned for: a GPU, by a handle on it, or else a finalized
// CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, which needs no GPU.
struct Target {
  cudnnHandle_t handle = nullptr;
  std::optional<Descriptor> device;
};

// A finalized graph of one convolution.
struct Graph {
  Descriptor descriptor;
  Target target;
  v1::DataType dtype;
  v1::DataType compute_type;
};

// The ids that PyTorch gives its tensors. Sweeps use the same, so that their
// stored plans fit its graphs.
v1::TensorUids DefaultUids();

// `problem` is canonical; `compute_type` takes the place of its own.
absl::StatusOr<Graph> BuildGraph(const Cudnn& cudnn, const Target& target,
                                 const v1::Problem& problem,
                                 v1::DataType compute_type,
                                 const v1::TensorUids& uids = DefaultUids());

}  // namespace tunerd
