#include <array>

#include "tests/client/fake/torch.h"

namespace tunerd {
namespace {

// "legacy" is v7, find or findex. Reports "ALGORITHM/MATH/BYTES/DETERMINISTIC,"
// for each result.
template <typename Perf, typename A, typename B, typename Out>
std::string ListResults(cudnnHandle_t handle, const Words& step, A a, B b,
                        cudnnConvolutionDescriptor_t convolution, Out out,
                        auto v7, auto find, auto find_ex) {
  alignas(16) static std::array<char, 32> memory;
  char* data = memory.data() + step.Number("offset");
  std::array<Perf, 8> perfs = {};
  const int most = static_cast<int>(step.Number("most", perfs.size()));
  int count = 0;
  const cudnnStatus_t status =
      step.Is("legacy", "findex")
          ? find_ex(handle, a, data, b, data, convolution, out, data, most,
                    &count, perfs.data(), data,
                    step.Number("memory", INT64_MAX))
          : (step.Is("legacy", "find") ? find : v7)(
                handle, a, b, convolution, out, most, &count, perfs.data());
  if (status != CUDNN_STATUS_SUCCESS) return "failed";
  std::string list;
  for (int i = 0; i < count; ++i) {
    const Perf& perf = perfs.at(i);
    ThrowUnlessSuccess(perf.status);
    list += std::to_string(perf.algo) + "/" + std::to_string(perf.mathType) +
            "/" + std::to_string(perf.memory) + "/" +
            std::to_string(perf.determinism) + ",";
  }
  return list;
}

}  // namespace

void SearchByLegacyApi(cudnnHandle_t handle, const Words& step, Words& report) {
  const cudnnDataType_t dtype =
      step.contains("half") ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
  cudnnTensorDescriptor_t x = nullptr;
  cudnnTensorDescriptor_t y = nullptr;
  cudnnFilterDescriptor_t w = nullptr;
  cudnnConvolutionDescriptor_t conv = nullptr;
  const int batch = static_cast<int>(step.Number("batch", 8));
  for (const cudnnStatus_t status :
       {cudnnCreateTensorDescriptor(&x), cudnnCreateTensorDescriptor(&y),
        cudnnCreateFilterDescriptor(&w),
        cudnnCreateConvolutionDescriptor(&conv),
        cudnnSetTensor4dDescriptor(x, CUDNN_TENSOR_NCHW, dtype, batch, 64, 28,
                                   28),
        cudnnSetTensor4dDescriptor(y, CUDNN_TENSOR_NCHW, dtype, batch, 64, 26,
                                   26),
        cudnnSetFilter4dDescriptor(w, dtype, CUDNN_TENSOR_NCHW, 64, 64, 3, 3),
        cudnnSetConvolution2dDescriptor(
            conv, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
        cudnnSetConvolutionMathType(
            conv, static_cast<cudnnMathType_t>(step.Number("math")))}) {
    ThrowUnlessSuccess(status);
  }
  if (step.Is("pass", "dgrad")) {
    report["listed"] = ListResults<cudnnConvolutionBwdDataAlgoPerf_t>(
        handle, step, w, y, conv, x,
        cudnnGetConvolutionBackwardDataAlgorithm_v7,
        cudnnFindConvolutionBackwardDataAlgorithm,
        cudnnFindConvolutionBackwardDataAlgorithmEx);
  } else if (step.Is("pass", "wgrad")) {
    report["listed"] = ListResults<cudnnConvolutionBwdFilterAlgoPerf_t>(
        handle, step, x, y, conv, w,
        cudnnGetConvolutionBackwardFilterAlgorithm_v7,
        cudnnFindConvolutionBackwardFilterAlgorithm,
        cudnnFindConvolutionBackwardFilterAlgorithmEx);
  } else {
    report["listed"] = ListResults<cudnnConvolutionFwdAlgoPerf_t>(
        handle, step, x, w, conv, y, cudnnGetConvolutionForwardAlgorithm_v7,
        cudnnFindConvolutionForwardAlgorithm,
        cudnnFindConvolutionForwardAlgorithmEx);
  }
  cudnnDestroyTensorDescriptor(x);
  cudnnDestroyTensorDescriptor(y);
  cudnnDestroyFilterDescriptor(w);
  cudnnDestroyConvolutionDescriptor(conv);
}

}  // namespace tunerd
