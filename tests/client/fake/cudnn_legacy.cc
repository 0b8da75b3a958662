#include <cudnn.h>

#include "tests/client/fake/gpu.h"

namespace {

cudnnStatus_t SizeOf(cudnnConvolutionDescriptor_t convolution, int algorithm,
                     size_t* bytes) {
  int unused[CUDNN_DIM_MAX];
  cudnnConvolutionMode_t mode{};
  cudnnDataType_t compute_type{};
  cudnnMathType_t math_type{};
  cudnnGetConvolutionNdDescriptor(convolution, 3, unused, unused, unused,
                                  unused, &mode, &compute_type);
  cudnnGetConvolutionMathType(convolution, &math_type);
  if (algorithm > 2 || compute_type == CUDNN_DATA_HALF) {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  const size_t sizes[] = {
      0, size_t{1} << (math_type == CUDNN_FMA_MATH ? 19 : 20), size_t{5} << 30};
  *bytes = sizes[algorithm];
  return CUDNN_STATUS_SUCCESS;
}

template <typename Perf>
cudnnStatus_t SuggestFor(cudnnConvolutionDescriptor_t convolution, int most,
                         int* count, Perf* perfs) {
  ++tunerd::FakeState().heuristics;
  *count = 0;
  for (const int algorithm : {1, 0, 2}) {
    if (*count == most) break;
    Perf& perf = perfs[(*count)++];
    perf = {.algo = static_cast<decltype(Perf::algo)>(algorithm), .time = -1};
    perf.status = SizeOf(convolution, algorithm, &perf.memory);
  }
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

// Find and FindEx call an exported name, as a library may, so that a preloaded
// one is entered again.
#define FAKE_PASS(Name, Short, A, B, Out)                                      \
  cudnnStatus_t cudnnGetConvolution##Name##WorkspaceSize(                      \
      cudnnHandle_t, A, B, cudnnConvolutionDescriptor_t convolution, Out,      \
      cudnnConvolution##Short##Algo_t algorithm, size_t* bytes) {              \
    return SizeOf(convolution, algorithm, bytes);                              \
  }                                                                            \
  cudnnStatus_t cudnnGetConvolution##Name##Algorithm_v7(                       \
      cudnnHandle_t, A, B, cudnnConvolutionDescriptor_t convolution, Out,      \
      int most, int* count, cudnnConvolution##Short##AlgoPerf_t* perfs) {      \
    return SuggestFor(convolution, most, count, perfs);                        \
  }                                                                            \
  cudnnStatus_t cudnnFindConvolution##Name##Algorithm(                         \
      cudnnHandle_t handle, A a, B b,                                          \
      cudnnConvolutionDescriptor_t convolution, Out out, int most, int* count, \
      cudnnConvolution##Short##AlgoPerf_t* perfs) {                            \
    return cudnnGetConvolution##Name##Algorithm_v7(handle, a, b, convolution,  \
                                                   out, most, count, perfs);   \
  }                                                                            \
  cudnnStatus_t cudnnFindConvolution##Name##AlgorithmEx(                       \
      cudnnHandle_t handle, A a, const void*, B b, const void*,                \
      cudnnConvolutionDescriptor_t convolution, Out out, void*, int most,      \
      int* count, cudnnConvolution##Short##AlgoPerf_t* perfs, void*, size_t) { \
    return cudnnFindConvolution##Name##Algorithm(handle, a, b, convolution,    \
                                                 out, most, count, perfs);     \
  }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
FAKE_PASS(Forward, Fwd, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t,
          cudnnTensorDescriptor_t)
FAKE_PASS(BackwardData, BwdData, cudnnFilterDescriptor_t,
          cudnnTensorDescriptor_t, cudnnTensorDescriptor_t)
FAKE_PASS(BackwardFilter, BwdFilter, cudnnTensorDescriptor_t,
          cudnnTensorDescriptor_t, cudnnFilterDescriptor_t)
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
