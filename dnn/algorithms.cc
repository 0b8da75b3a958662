#include "dnn/algorithms.h"

#include <array>

#include "base/status.h"
#include "conv/problem.h"

namespace tunerd {
namespace {

template <typename Descriptor>
struct Operand {
  Descriptor descriptor;
  void* data;
};

// A pass's operands and functions. Each takes two inputs, then the output.
template <typename PerfType, typename A, typename B, typename Out,
          typename Suggest, typename Find, typename Size, typename Run>
struct Bound {
  using Perf = PerfType;
  using Algo = decltype(Perf::algo);

  Operand<A> a;
  Operand<B> b;
  Operand<Out> out;
  Suggest suggest;
  Find find;
  Size size;
  Run run;
};

template <typename Perf, typename A, typename B, typename Out,
          typename... Functions>
auto Bind(Operand<A> a, Operand<B> b, Operand<Out> out,
          Functions... functions) {
  return Bound<Perf, A, B, Out, Functions...>{a, b, out, functions...};
}

// Calls `use` with the operands and functions of one pass. Their types differ
// between the passes, so `use` must be generic.
template <typename Use>
auto WithPass(const Cudnn& cudnn, const LegacyCall& call,
              const Buffers& buffers, Use use) {
  const Operand<cudnnTensorDescriptor_t> x{call.x, buffers.x};
  const Operand<cudnnFilterDescriptor_t> w{call.w, buffers.w};
  const Operand<cudnnTensorDescriptor_t> y{call.y, buffers.y};
  if (call.pass == v1::PASS_FWD) {
    return use(Bind<cudnnConvolutionFwdAlgoPerf_t>(
        x, w, y, cudnn.GetConvolutionForwardAlgorithm_v7,
        cudnn.FindConvolutionForwardAlgorithmEx,
        cudnn.GetConvolutionForwardWorkspaceSize, cudnn.ConvolutionForward));
  }
  if (call.pass == v1::PASS_DGRAD) {
    return use(Bind<cudnnConvolutionBwdDataAlgoPerf_t>(
        w, y, x, cudnn.GetConvolutionBackwardDataAlgorithm_v7,
        cudnn.FindConvolutionBackwardDataAlgorithmEx,
        cudnn.GetConvolutionBackwardDataWorkspaceSize,
        cudnn.ConvolutionBackwardData));
  }
  return use(Bind<cudnnConvolutionBwdFilterAlgoPerf_t>(
      x, y, w, cudnn.GetConvolutionBackwardFilterAlgorithm_v7,
      cudnn.FindConvolutionBackwardFilterAlgorithmEx,
      cudnn.GetConvolutionBackwardFilterWorkspaceSize,
      cudnn.ConvolutionBackwardFilter));
}

// Every algorithm under every math type.
constexpr int kMaxResults = 32;

// Calls `ask(count, results)` and keeps the results that succeeded.
template <typename Perf, typename Ask>
absl::StatusOr<std::vector<v1::Algorithm>> Collect(const Cudnn& cudnn,
                                                   const LegacyCall& call,
                                                   const char* what, Ask ask) {
  cudnnMathType_t asked{};
  RETURN_IF_ERROR(cudnn.Check(
      cudnn.GetConvolutionMathType(call.convolution, &asked), what));
  std::array<Perf, kMaxResults> results{};
  int count = 0;
  RETURN_IF_ERROR(cudnn.Check(ask(&count, results.data()), what));
  std::vector<v1::Algorithm> algorithms;
  for (int i = 0; i < count; ++i) {
    if (results[i].status != CUDNN_STATUS_SUCCESS) continue;
    v1::Algorithm& algorithm = algorithms.emplace_back();
    algorithm.set_id(results[i].algo);
    // A result may name the default math type, which would let TF32 back in.
    algorithm.set_math_type(
        FromCudnn(asked == CUDNN_FMA_MATH ? asked : results[i].mathType));
  }
  return algorithms;
}

struct AlgorithmFacts {
  int count;
  // Bit masks over the ids.
  unsigned nondeterministic, fft, winograd;
};

template <typename... Ids>
constexpr unsigned Mask(Ids... ids) {
  return (0U | ... | (1U << ids));
}

// By pass, from PASS_FWD.
constexpr AlgorithmFacts kAlgorithmFacts[] = {
    {CUDNN_CONVOLUTION_FWD_ALGO_COUNT, Mask(),
     Mask(CUDNN_CONVOLUTION_FWD_ALGO_FFT,
          CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING),
     Mask(CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD,
          CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED)},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT,
     Mask(CUDNN_CONVOLUTION_BWD_DATA_ALGO_0),
     Mask(CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT,
          CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING),
     Mask(CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD,
          CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED)},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT,
     Mask(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0,
          CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3),
     Mask(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT,
          CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING),
     Mask(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD,
          CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED)}};

}  // namespace

int AlgorithmCount(v1::Pass pass) {
  return kAlgorithmFacts[pass - v1::PASS_FWD].count;
}

v1::Notes AlgorithmNotes(v1::Pass pass, v1::DataType dtype,
                         const v1::Algorithm& algorithm) {
  const AlgorithmFacts& facts = kAlgorithmFacts[pass - v1::PASS_FWD];
  const unsigned bit = algorithm.id() >= 0 && algorithm.id() < facts.count
                           ? Mask(algorithm.id())
                           : 0;
  const bool f32 = dtype == v1::DATA_TYPE_F32;
  v1::Notes notes;
  notes.set_nondeterministic((facts.nondeterministic & bit) != 0);
  notes.set_fft((facts.fft & bit) != 0);
  notes.set_winograd((facts.winograd & bit) != 0);
  // Only FMA math rules out tensor cores. Under any other, cuDNN may use them.
  notes.set_tensor_core(algorithm.math_type() != v1::MATH_TYPE_FMA);
  // An algorithm does not say in which type it adds up partial sums, so assume
  // the worst for 16-bit data.
  notes.set_reduced_precision_reduction(ElementBytes(dtype) == 2);
  notes.set_tf32(f32 && notes.tensor_core());
  notes.set_down_converts(f32 && algorithm.math_type() ==
                                     v1::MATH_TYPE_ALLOW_CONVERSION);
  return notes;
}

absl::StatusOr<std::vector<v1::Algorithm>> SuggestAlgorithms(
    const Cudnn& cudnn, cudnnHandle_t handle, const LegacyCall& call) {
  return WithPass(cudnn, call, {}, [&]<typename P>(const P& pass) {
    return Collect<typename P::Perf>(
        cudnn, call, "the heuristic", [&](int* count, auto* results) {
          return pass.suggest(handle, pass.a.descriptor, pass.b.descriptor,
                              call.convolution, pass.out.descriptor,
                              kMaxResults, count, results);
        });
  });
}

absl::StatusOr<std::vector<v1::Algorithm>> FindAlgorithms(
    const Cudnn& cudnn, cudnnHandle_t handle, const LegacyCall& call,
    const Buffers& buffers) {
  return WithPass(cudnn, call, buffers, [&]<typename P>(const P& pass) {
    return Collect<typename P::Perf>(
        cudnn, call, "FindEx", [&](int* count, auto* results) {
          return pass.find(handle, pass.a.descriptor, pass.a.data,
                           pass.b.descriptor, pass.b.data, call.convolution,
                           pass.out.descriptor, pass.out.data, kMaxResults,
                           count, results, buffers.workspace,
                           buffers.workspace_bytes);
        });
  });
}

absl::StatusOr<uint64_t> WorkspaceBytes(const Cudnn& cudnn,
                                        cudnnHandle_t handle,
                                        const LegacyCall& call, int algorithm) {
  if (algorithm < 0 || algorithm >= AlgorithmCount(call.pass)) {
    return absl::UnimplementedError(absl::StrCat("no algorithm ", algorithm));
  }
  size_t bytes = 0;
  const cudnnStatus_t status =
      WithPass(cudnn, call, {}, [&]<typename P>(const P& pass) {
        return pass.size(handle, pass.a.descriptor, pass.b.descriptor,
                         call.convolution, pass.out.descriptor,
                         static_cast<typename P::Algo>(algorithm), &bytes);
      });
  RETURN_IF_ERROR(cudnn.Check(status, "sizing the workspace"));
  return bytes;
}

absl::Status RunAlgorithm(const Cudnn& cudnn, cudnnHandle_t handle,
                          const LegacyCall& call, v1::DataType dtype,
                          int algorithm, const Buffers& buffers) {
  static constexpr double kDoubles[] = {1, 0};
  static constexpr float kFloats[] = {1, 0};
  const auto scalar = [dtype](int i) -> const void* {
    if (dtype == v1::DATA_TYPE_F64) return &kDoubles[i];
    return &kFloats[i];
  };
  const cudnnStatus_t status =
      WithPass(cudnn, call, buffers, [&]<typename P>(const P& pass) {
        return pass.run(handle, scalar(0), pass.a.descriptor, pass.a.data,
                        pass.b.descriptor, pass.b.data, call.convolution,
                        static_cast<typename P::Algo>(algorithm),
                        buffers.workspace, buffers.workspace_bytes, scalar(1),
                        pass.out.descriptor, pass.out.data);
      });
  return cudnn.Check(status, "running the algorithm");
}

}  // namespace tunerd
