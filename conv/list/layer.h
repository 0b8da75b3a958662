// Layers as PyTorch describes them, and the problems that they send to cuDNN.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "tunerd/v1/problem.pb.h"

namespace tunerd {

// One pass of one layer. Each field is a column of a problem list, and each
// list of spatial sizes may be one number that stands for every axis.
struct Layer {
  using Sizes = std::vector<int64_t>;

  v1::DataType dtype = v1::DATA_TYPE_UNSPECIFIED;
  v1::Layout layout = v1::LAYOUT_NCHW;
  Sizes input;
  int64_t out_channels = 0;
  Sizes kernel;
  Sizes stride = {1};
  Sizes padding = {0};
  bool same_padding = false;  // In place of `padding`.
  Sizes dilation = {1};
  int64_t groups = 1;
  v1::Pass pass = v1::PASS_FWD;  // The layer's, which may not be cuDNN's.
  int64_t alignment = 16;
  bool transposed = false;
  Sizes output_padding = {0};
  v1::Api api = v1::API_GRAPH;

  // What other callers than PyTorch can ask for. Tensors are in the order
  // input, weight, output.
  v1::DataType compute = v1::DATA_TYPE_UNSPECIFIED;
  v1::Mode mode = v1::MODE_CROSS_CORRELATION;
  Sizes padding_after;                // Empty: as `padding`.
  std::vector<Sizes> tensor_strides;  // Empty: packed in `layout`.
  Sizes tensor_alignments;            // Empty: as `alignment`.
};

// Checks the layer's sizes, gives each list one value an axis, and turns
// `same_padding` into the input and padding that PyTorch passes on. Here and in
// ToProblem, InvalidArgument's message begins with "<column>: ".
absl::StatusOr<Layer> SpellOut(Layer layer);

// The canonical problem of PyTorch's call for this pass.
absl::StatusOr<v1::Problem> ToProblem(const Layer& given);

// A spelled-out layer whose problem is `problem`, which must be canonical. It
// is never transposed: cuDNN cannot tell.
Layer ToLayer(const v1::Problem& problem);

// PyTorch has no channels-last format for 1D.
bool HasChannelsLast(const Layer& layer);

bool IsDepthwise(const Layer& layer);

// Whether it is depthwise and channels first. PyTorch runs most such layers on
// kernels of its own, so tuning gains them nothing there.
bool BypassesCudnn(const Layer& layer);

// Whether it is pointwise and channels first, and could be channels last. Such
// layers surround depthwise ones, and are all that tunerd sees of the block.
bool MayHaveUnseenNeighbour(const Layer& layer);

}  // namespace tunerd
