#include "client/preload/agent/shadow_problem.h"

#include <algorithm>

#include "conv/problem.h"
#include "dnn/library.h"

namespace tunerd::preload {
namespace {

// Copies the values, and returns whether there are `count` of them.
bool Take(const ShadowInts& numbers, int count,
          google::protobuf::RepeatedField<int64_t>* field) {
  field->Assign(numbers.values, numbers.values + numbers.count);
  return numbers.count == count;
}

// Unspecified also for a number that this build's enum cannot hold.
v1::DataType TypeOf(int dtype) {
  if (dtype < 0 || dtype > CUDNN_DATA_BFLOAT16)
    return v1::DATA_TYPE_UNSPECIFIED;
  return FromCudnn(static_cast<cudnnDataType_t>(dtype));
}

bool Take(const ShadowTensor& shadow, const ShadowTensor& like,
          v1::Tensor* tensor) {
  tensor->set_alignment(
      static_cast<int>(std::min<int64_t>(shadow.alignment, kMaxAlignment)));
  return shadow.dtype == like.dtype && shadow.alignment > 0 &&
         Take(shadow.dims, like.dims.count, tensor->mutable_dims()) &&
         Take(shadow.strides, like.dims.count, tensor->mutable_strides());
}

}  // namespace

v1::Pass PassOf(ShadowPass pass) {
  return static_cast<v1::Pass>(v1::PASS_FWD + static_cast<int>(pass));
}

absl::StatusOr<v1::Problem> ProblemOf(const ShadowGraph& graph) {
  const ShadowConvolution& convolution = graph.convolution;
  const int axes = graph.x.dims.count - 2;
  v1::Problem problem;
  problem.set_api(v1::API_GRAPH);
  problem.set_pass(PassOf(graph.pass));
  problem.set_dtype(TypeOf(graph.x.dtype));
  problem.set_compute_type(TypeOf(convolution.compute_type));
  // A sweep gives a 1D problem a second axis, so its engines do not apply to a
  // graph that really has one axis.
  const bool understood =
      axes >= 2 && problem.compute_type() != v1::DATA_TYPE_UNSPECIFIED &&
      (convolution.mode == CUDNN_CONVOLUTION ||
       convolution.mode == CUDNN_CROSS_CORRELATION) &&
      Take(graph.x, graph.x, problem.mutable_x()) &&
      Take(graph.w, graph.x, problem.mutable_w()) &&
      Take(graph.y, graph.x, problem.mutable_y()) &&
      Take(convolution.pad_before, axes, problem.mutable_pad_before()) &&
      Take(convolution.pad_after, axes, problem.mutable_pad_after()) &&
      Take(convolution.stride, axes, problem.mutable_stride()) &&
      Take(convolution.dilation, axes, problem.mutable_dilation());
  if (!understood) return absl::InvalidArgumentError("not a plain convolution");
  problem.set_mode(
      FromCudnn(static_cast<cudnnConvolutionMode_t>(convolution.mode)));
  return Canonicalize(problem);
}

v1::TensorUids UidsOf(const ShadowGraph& graph) {
  v1::TensorUids uids;
  uids.set_x(graph.x.uid);
  uids.set_w(graph.w.uid);
  uids.set_y(graph.y.uid);
  return uids;
}

}  // namespace tunerd::preload
