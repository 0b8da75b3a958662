#include "dnn/graph.h"

#include "base/status.h"
#include "conv/problem.h"
#include "dnn/operations.h"

namespace tunerd {
namespace {

absl::StatusOr<Descriptor> BuildTensor(const Cudnn& cudnn, v1::DataType dtype,
                                       const v1::Tensor& tensor, int64_t uid) {
  Descriptor built(cudnn, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  RETURN_IF_ERROR(
      built
          .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
               ToCudnn(dtype))
          .SetInts(CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.dims())
          .SetInts(CUDNN_ATTR_TENSOR_STRIDES, tensor.strides())
          .SetInt(CUDNN_ATTR_TENSOR_UNIQUE_ID, uid)
          .SetInt(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, tensor.alignment())
          .Finalize("a tensor"));
  return built;
}

absl::StatusOr<Descriptor> BuildConvolution(const Cudnn& cudnn,
                                            const v1::Problem& problem,
                                            v1::DataType compute_type) {
  Descriptor built(cudnn, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  RETURN_IF_ERROR(
      built.SetInt(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, SpatialDims(problem))
          .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
               ToCudnn(compute_type))
          .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               ToCudnn(problem.mode()))
          .SetInts(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem.pad_before())
          .SetInts(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem.pad_after())
          .SetInts(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem.stride())
          .SetInts(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem.dilation())
          .Finalize("the convolution"));
  return built;
}

}  // namespace

v1::TensorUids DefaultUids() {
  v1::TensorUids uids;
  uids.set_x('x');
  uids.set_w('w');
  uids.set_y('y');
  return uids;
}

absl::StatusOr<Graph> BuildGraph(const Cudnn& cudnn, const Target& target,
                                 const v1::Problem& problem,
                                 v1::DataType compute_type,
                                 const v1::TensorUids& uids) {
  const v1::DataType dtype = problem.dtype();
  ASSIGN_OR_RETURN(const Descriptor x,
                   BuildTensor(cudnn, dtype, problem.x(), uids.x()));
  ASSIGN_OR_RETURN(const Descriptor w,
                   BuildTensor(cudnn, dtype, problem.w(), uids.w()));
  ASSIGN_OR_RETURN(const Descriptor y,
                   BuildTensor(cudnn, dtype, problem.y(), uids.y()));
  ASSIGN_OR_RETURN(const Descriptor convolution,
                   BuildConvolution(cudnn, problem, compute_type));

  const OperationNames& names = kOperations[problem.pass() - v1::PASS_FWD];
  Descriptor operation(cudnn, names.type);
  operation.Nest(names.x, {x})
      .Nest(names.w, {w})
      .Nest(names.y, {y})
      .Nest(names.convolution, {convolution});
  if (dtype == v1::DATA_TYPE_F64) {
    operation.Set(names.alpha, CUDNN_TYPE_DOUBLE, 1.0)
        .Set(names.beta, CUDNN_TYPE_DOUBLE, 0.0);
  } else {
    operation.Set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
        .Set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  }
  RETURN_IF_ERROR(operation.Finalize("the operation"));

  Descriptor graph(cudnn, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.Nest(CUDNN_ATTR_OPERATIONGRAPH_OPS, {operation});
  if (target.handle != nullptr) {
    graph.Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE,
              target.handle);
  }
  RETURN_IF_ERROR(graph.Finalize("the operation graph"));
  return Graph{std::move(graph), target, dtype, compute_type};
}

}  // namespace tunerd
