// The shim's replacements for the legacy API's Find, FindEx and _v7.
#include <algorithm>
#include <optional>

#include "client/preload/shim/loader.h"
#include "client/preload/shim/real.h"

namespace tunerd::preload {
namespace {

// Empty if the call is left to cuDNN.
template <typename Perf>
std::optional<cudnnStatus_t> AnswerSearch(const SearchCall& call, int requested,
                                          int* returned, Perf* perfs) {
  if (ReentrancyGuard::Active() || requested < 1 || returned == nullptr ||
      perfs == nullptr || call.handle == nullptr) {
    return std::nullopt;
  }
  const ReentrancyGuard guard;
  const Agent* agent = LoadAgent();
  constexpr int kMost = 8;
  SearchResult results[kMost];
  const int count =
      agent != nullptr
          ? agent->search(&call, std::min(requested, kMost), results)
          : 0;
  if (count == 0) return std::nullopt;
  if (count < 0) return CUDNN_STATUS_NOT_SUPPORTED;
  for (int i = 0; i < count; ++i) {
    const SearchResult& result = results[i];
    perfs[i] = {.algo = static_cast<decltype(Perf::algo)>(result.algorithm),
                .status = CUDNN_STATUS_SUCCESS,
                .time = result.milliseconds,
                .memory = result.workspace_bytes,
                .determinism = result.determinism,
                .mathType = result.math_type};
  }
  // Some programs read as many as they asked for.
  std::fill(perfs + count, perfs + std::clamp(requested, count, kMost),
            Perf{.status = CUDNN_STATUS_NOT_SUPPORTED, .time = -1});
  *returned = count;
  return CUDNN_STATUS_SUCCESS;
}

// `real` is called with `arguments` if the agent has no answer.
template <typename Perf, typename Function, typename... Arguments>
cudnnStatus_t Search(const SearchCall& call, int requested, int* returned,
                     Perf* perfs, Function real, Arguments... arguments) {
  if (const auto status = AnswerSearch(call, requested, returned, perfs)) {
    return *status;
  }
  const ReentrancyGuard guard;
  return real(arguments...);
}

SearchCall Allocating(SearchCall call) {
  call.allocates = true;
  return call;
}

SearchCall Guessing(SearchCall call) {
  call.only_guesses = true;
  return call;
}

}  // namespace
}  // namespace tunerd::preload

// The passes differ in the order and types of their operands, which are two
// inputs, the convolution and the output.
#define TUNERD_SEARCH_CALLS(Name, Perf, A, a, B, b, Out, out)                 \
  cudnnStatus_t cudnnGetConvolution##Name##Algorithm_v7(                      \
      cudnnHandle_t handle, A a, B b, cudnnConvolutionDescriptor_t conv,      \
      Out out, int requested, int* returned, Perf perfs[]) {                  \
    return tunerd::preload::Search(                                           \
        tunerd::preload::Guessing(                                            \
            {tunerd::preload::ShadowPass::k##Name, handle, x, w, conv, y}),   \
        requested, returned, perfs,                                           \
        TUNERD_REAL(cudnnGetConvolution##Name##Algorithm_v7), handle, a, b,   \
        conv, out, requested, returned, perfs);                               \
  }                                                                           \
  cudnnStatus_t cudnnFindConvolution##Name##Algorithm(                        \
      cudnnHandle_t handle, A a, B b, cudnnConvolutionDescriptor_t conv,      \
      Out out, int requested, int* returned, Perf perfs[]) {                  \
    return tunerd::preload::Search(                                           \
        tunerd::preload::Allocating(                                          \
            {tunerd::preload::ShadowPass::k##Name, handle, x, w, conv, y}),   \
        requested, returned, perfs,                                           \
        TUNERD_REAL(cudnnFindConvolution##Name##Algorithm), handle, a, b,     \
        conv, out, requested, returned, perfs);                               \
  }                                                                           \
  cudnnStatus_t cudnnFindConvolution##Name##AlgorithmEx(                      \
      cudnnHandle_t handle, A a, const void* a##_data, B b,                   \
      const void* b##_data, cudnnConvolutionDescriptor_t conv, Out out,       \
      void* out##_data, int requested, int* returned, Perf perfs[],           \
      void* workspace, size_t bytes) {                                        \
    return tunerd::preload::Search(                                           \
        {tunerd::preload::ShadowPass::k##Name, handle, x, w, conv, y, x_data, \
         w_data, y_data, workspace != nullptr ? bytes : 0},                   \
        requested, returned, perfs,                                           \
        TUNERD_REAL(cudnnFindConvolution##Name##AlgorithmEx), handle, a,      \
        a##_data, b, b##_data, conv, out, out##_data, requested, returned,    \
        perfs, workspace, bytes);                                             \
  }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
TUNERD_SEARCH_CALLS(Forward, cudnnConvolutionFwdAlgoPerf_t,
                    cudnnTensorDescriptor_t, x, cudnnFilterDescriptor_t, w,
                    cudnnTensorDescriptor_t, y)
TUNERD_SEARCH_CALLS(BackwardData, cudnnConvolutionBwdDataAlgoPerf_t,
                    cudnnFilterDescriptor_t, w, cudnnTensorDescriptor_t, y,
                    cudnnTensorDescriptor_t, x)
TUNERD_SEARCH_CALLS(BackwardFilter, cudnnConvolutionBwdFilterAlgoPerf_t,
                    cudnnTensorDescriptor_t, x, cudnnTensorDescriptor_t, y,
                    cudnnFilterDescriptor_t, w)
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
