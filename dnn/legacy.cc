#include "dnn/legacy.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "base/status.h"
#include "conv/problem.h"

namespace tunerd {
namespace {

using Ints = std::array<int, CUDNN_DIM_MAX>;

// The values are known to fit.
Ints Narrow(absl::Span<const int64_t> values) {
  Ints ints{};
  std::ranges::transform(values, ints.begin(),
                         [](int64_t value) { return static_cast<int>(value); });
  return ints;
}

void Widen(const Ints& ints, int count,
           google::protobuf::RepeatedField<int64_t>& values) {
  values.Assign(ints.begin(), ints.begin() + count);
}

template <typename T>
absl::Status NewDescriptor(const Cudnn& cudnn, cudnnStatus_t (*create)(T**),
                           cudnnStatus_t (*destroy)(T*),
                           std::shared_ptr<T>& owner) {
  T* raw = nullptr;
  RETURN_IF_ERROR(cudnn.Check(create(&raw), "creating a descriptor"));
  owner.reset(raw, destroy);
  return absl::OkStatus();
}

absl::Status NewTensor(const Cudnn& cudnn, v1::DataType dtype,
                       const v1::Tensor& tensor,
                       std::shared_ptr<cudnnTensorStruct>& owner) {
  RETURN_IF_ERROR(NewDescriptor(cudnn, cudnn.CreateTensorDescriptor,
                                cudnn.DestroyTensorDescriptor, owner));
  return cudnn.Check(
      cudnn.SetTensorNdDescriptor(
          owner.get(), ToCudnn(dtype), tensor.dims_size(),
          Narrow(tensor.dims()).data(), Narrow(tensor.strides()).data()),
      "a tensor");
}

absl::Status CheckExpressible(const v1::Problem& problem) {
  constexpr int64_t kMost = std::numeric_limits<int>::max();
  for (const v1::Tensor* t : {&problem.x(), &problem.w(), &problem.y()}) {
    if (Span(*t) > kMost || std::ranges::max(t->strides()) > kMost) {
      return absl::UnimplementedError(
          "the legacy API ends at 2^31 elements a tensor; use the graph API");
    }
  }
  if (!std::ranges::equal(problem.pad_before(), problem.pad_after())) {
    return absl::UnimplementedError(
        "the legacy API pads both ends alike; use the graph API");
  }
  return absl::OkStatus();
}

absl::StatusOr<cudnnTensorFormat_t> FilterFormat(const v1::Problem& problem) {
  if (problem.layout() == v1::LAYOUT_NHWC) return CUDNN_TENSOR_NHWC;
  if (IsPacked(problem.w(), v1::LAYOUT_NCHW)) return CUDNN_TENSOR_NCHW;
  if (IsPacked(problem.w(), v1::LAYOUT_NHWC)) return CUDNN_TENSOR_NHWC;
  return absl::UnimplementedError(
      "the legacy API takes only packed filters; use the graph API");
}

absl::Status ReadTensor(const Cudnn& cudnn, const char* name,
                        cudnnTensorDescriptor_t descriptor,
                        cudnnDataType_t dtype, v1::Tensor& tensor) {
  cudnnDataType_t own{};
  int rank = 0;
  Ints dims{};
  Ints strides{};
  RETURN_IF_ERROR(cudnn.Check(
      cudnn.GetTensorNdDescriptor(descriptor, CUDNN_DIM_MAX, &own, &rank,
                                  dims.data(), strides.data()),
      name));
  if (own != dtype) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, ": its data type differs from the filter's"));
  }
  Widen(dims, rank, *tensor.mutable_dims());
  Widen(strides, rank, *tensor.mutable_strides());
  return absl::OkStatus();
}

absl::Status ReadConvolution(const Cudnn& cudnn,
                             cudnnConvolutionDescriptor_t descriptor,
                             v1::Problem& problem) {
  int axes = 0;
  int groups = 0;
  Ints padding{};
  Ints stride{};
  Ints dilation{};
  cudnnConvolutionMode_t mode{};
  cudnnDataType_t compute_type{};
  RETURN_IF_ERROR(cudnn.Check(
      cudnn.GetConvolutionNdDescriptor(descriptor, CUDNN_DIM_MAX - 2, &axes,
                                       padding.data(), stride.data(),
                                       dilation.data(), &mode, &compute_type),
      "convolution"));
  RETURN_IF_ERROR(cudnn.Check(
      cudnn.GetConvolutionGroupCount(descriptor, &groups), "convolution"));
  if (FromCudnn(compute_type) == v1::DATA_TYPE_UNSPECIFIED) {
    return absl::InvalidArgumentError("compute_type: is not floating-point");
  }
  Widen(padding, axes, *problem.mutable_pad_before());
  Widen(stride, axes, *problem.mutable_stride());
  Widen(dilation, axes, *problem.mutable_dilation());
  problem.set_groups(groups);
  problem.set_mode(FromCudnn(mode));
  problem.set_compute_type(FromCudnn(compute_type));
  return absl::OkStatus();
}

absl::Status ReadDescriptors(const Cudnn& cudnn, const LegacyCall& call,
                             v1::Problem& problem) {
  cudnnDataType_t dtype{};
  cudnnTensorFormat_t format{};
  int rank = 0;
  Ints dims{};
  RETURN_IF_ERROR(
      cudnn.Check(cudnn.GetFilterNdDescriptor(call.w, CUDNN_DIM_MAX, &dtype,
                                              &format, &rank, dims.data()),
                  "w"));
  if (FromCudnn(dtype) == v1::DATA_TYPE_UNSPECIFIED ||
      format == CUDNN_TENSOR_NCHW_VECT_C) {
    return absl::InvalidArgumentError("dtype: must be f16, bf16, f32 or f64");
  }
  problem.set_dtype(FromCudnn(dtype));
  // Only the filter has no strides of its own, so the layout applies only to
  // it.
  problem.set_layout(format == CUDNN_TENSOR_NHWC ? v1::LAYOUT_NHWC
                                                 : v1::LAYOUT_NCHW);
  Widen(dims, rank, *problem.mutable_w()->mutable_dims());
  RETURN_IF_ERROR(ReadTensor(cudnn, "x", call.x, dtype, *problem.mutable_x()));
  RETURN_IF_ERROR(ReadTensor(cudnn, "y", call.y, dtype, *problem.mutable_y()));
  return ReadConvolution(cudnn, call.convolution, problem);
}

}  // namespace

absl::StatusOr<LegacyDescriptors> LegacyDescriptors::Create(
    const Cudnn& cudnn, const v1::Problem& problem, v1::DataType compute_type,
    v1::MathType math_type) {
  RETURN_IF_ERROR(CheckExpressible(problem));
  ASSIGN_OR_RETURN(const cudnnTensorFormat_t format, FilterFormat(problem));
  LegacyDescriptors built;
  built.pass_ = problem.pass();
  RETURN_IF_ERROR(NewTensor(cudnn, problem.dtype(), problem.x(), built.x_));
  RETURN_IF_ERROR(NewTensor(cudnn, problem.dtype(), problem.y(), built.y_));

  RETURN_IF_ERROR(NewDescriptor(cudnn, cudnn.CreateFilterDescriptor,
                                cudnn.DestroyFilterDescriptor, built.w_));
  RETURN_IF_ERROR(cudnn.Check(
      cudnn.SetFilterNdDescriptor(built.w_.get(), ToCudnn(problem.dtype()),
                                  format, problem.w().dims_size(),
                                  Narrow(problem.w().dims()).data()),
      "the filter"));

  RETURN_IF_ERROR(NewDescriptor(cudnn, cudnn.CreateConvolutionDescriptor,
                                cudnn.DestroyConvolutionDescriptor,
                                built.convolution_));
  cudnnConvolutionDescriptor_t convolution = built.convolution_.get();
  for (const cudnnStatus_t status :
       {cudnn.SetConvolutionNdDescriptor(
            convolution, SpatialDims(problem),
            Narrow(problem.pad_before()).data(),
            Narrow(problem.stride()).data(), Narrow(problem.dilation()).data(),
            ToCudnn(problem.mode()), ToCudnn(compute_type)),
        cudnn.SetConvolutionGroupCount(convolution,
                                       static_cast<int>(problem.groups())),
        cudnn.SetConvolutionMathType(convolution, ToCudnn(math_type))}) {
    RETURN_IF_ERROR(cudnn.Check(status, "the convolution"));
  }
  return built;
}

absl::StatusOr<v1::Problem> ReadProblem(const Cudnn& cudnn,
                                        const LegacyCall& call) {
  v1::Problem problem;
  problem.set_api(v1::API_LEGACY);
  problem.set_pass(call.pass);
  if (const absl::Status read = ReadDescriptors(cudnn, call, problem);
      !read.ok()) {
    return absl::InvalidArgumentError(read.message());
  }
  return Canonicalize(problem);
}

cudnnStatus_t CopyConvolution(const Cudnn& cudnn,
                              cudnnConvolutionDescriptor_t from,
                              cudnnDataType_t compute_type,
                              cudnnMathType_t math_type,
                              cudnnConvolutionDescriptor_t to) {
  int axes = 0;
  int groups = 0;
  Ints padding{};
  Ints stride{};
  Ints dilation{};
  cudnnConvolutionMode_t mode{};
  cudnnDataType_t own_type{};
  cudnnStatus_t status = cudnn.GetConvolutionNdDescriptor(
      from, CUDNN_DIM_MAX - 2, &axes, padding.data(), stride.data(),
      dilation.data(), &mode, &own_type);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  for (const cudnnStatus_t step :
       {cudnn.GetConvolutionGroupCount(from, &groups),
        cudnn.SetConvolutionNdDescriptor(to, axes, padding.data(),
                                         stride.data(), dilation.data(), mode,
                                         compute_type),
        cudnn.SetConvolutionGroupCount(to, groups),
        cudnn.SetConvolutionMathType(to, math_type)}) {
    if (status == CUDNN_STATUS_SUCCESS) status = step;
  }
  return status;
}

cudnnMathType_t ToCudnn(v1::MathType math_type) {
  switch (math_type) {
    case v1::MATH_TYPE_TENSOR_OP:
      return CUDNN_TENSOR_OP_MATH;
    case v1::MATH_TYPE_ALLOW_CONVERSION:
      return CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
    case v1::MATH_TYPE_FMA:
      return CUDNN_FMA_MATH;
    default:
      return CUDNN_DEFAULT_MATH;
  }
}

v1::MathType FromCudnn(cudnnMathType_t math_type) {
  for (const v1::MathType ours :
       {v1::MATH_TYPE_TENSOR_OP, v1::MATH_TYPE_ALLOW_CONVERSION,
        v1::MATH_TYPE_FMA}) {
    if (ToCudnn(ours) == math_type) return ours;
  }
  return v1::MATH_TYPE_DEFAULT;
}

v1::MathType WidestMathType(v1::DataType dtype) {
  return ElementBytes(dtype) == 2 ? v1::MATH_TYPE_TENSOR_OP
                                  : v1::MATH_TYPE_DEFAULT;
}

}  // namespace tunerd
