// tunerd's C++ client. For a convolution that you have described to cuDNN, it
// gives the fastest kernel that tunerd has measured and verified on this GPU
// model, with this cuDNN.
//
//   tunerd::client::Client tuner;
//   const auto choice = tuner.ChooseAlgorithm(
//       handle, {tunerd::client::Pass::kForward, x, w, convolution, y});
//   if (!choice.ok()) return Fail(choice.reason);
//   choice.ApplyTo(convolution);
//   cudnnConvolutionForward(handle, ..., choice.forward(), workspace,
//                           choice.workspace_bytes, ...);
//
// A daemon that is absent, slow or of no use is not an error: the answer then
// comes from cuDNN's heuristic, and says so. Nothing here throws. It needs
// C++17 and cuDNN 9.
#pragma once

#include <cudnn.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#define TUNERD_EXPORT __attribute__((visibility("default")))

namespace tunerd::client {

// Which of the three tensors is computed from the other two.
enum class Pass { kForward, kBackwardData, kBackwardFilter };

// One pass of one convolution, with alpha 1 and beta 0. In every pass x, w and
// y are the tensors of the forward pass; a gradient has its tensor's shape.
//
// The descriptors stay yours. They are read during a call, and are neither
// changed nor kept. CUDNN_FMA_MATH on `convolution` is respected; any other
// math type leaves the choice to tunerd.
struct Convolution {
  Pass pass = Pass::kForward;
  cudnnTensorDescriptor_t x = nullptr;
  cudnnFilterDescriptor_t w = nullptr;
  cudnnConvolutionDescriptor_t convolution = nullptr;
  cudnnTensorDescriptor_t y = nullptr;

  // The alignment of each tensor's address in bytes, as a power of two. Memory
  // from cudaMalloc has at least 16.
  int x_alignment = 16;
  int w_alignment = 16;
  int y_alignment = 16;
};

// What you can accept. Every answer meets these, the heuristic's too.
struct Constraints {
  size_t max_workspace_bytes = std::numeric_limits<size_t>::max();
  // Only kernels that repeat bit for bit.
  bool deterministic = false;
  // No kernel that may round f32 inputs to TF32.
  bool no_tf32 = false;
  // Where the descriptor asks for f16 arithmetic, f32 may take its place.
  bool allow_f32_compute = false;
};

// Where an answer came from.
enum class Source {
  kCache,      // An earlier sweep.
  kSwept,      // A sweep that this call waited for.
  kPinned,     // The choice of the daemon's owner.
  kHeuristic,  // cuDNN's own; Answer::reason says why.
};

// "cache", "swept", "pinned" or "heuristic".
TUNERD_EXPORT const char* SourceName(Source source) noexcept;

// The fields that AlgorithmChoice and Plan share. Unless ok(), only `status`
// and `reason` have meaning.
struct Answer {
  bool ok() const noexcept { return status == CUDNN_STATUS_SUCCESS; }

  // CUDNN_STATUS_BAD_PARAM if the arguments describe no convolution;
  // CUDNN_STATUS_NOT_SUPPORTED if cuDNN has no kernel within the constraints.
  cudnnStatus_t status = CUDNN_STATUS_INTERNAL_ERROR;
  Source source = Source::kHeuristic;
  // For people: the cause of an error or of kHeuristic, or a remark. Its
  // wording may change.
  std::string reason;
  // For people: the kernel, as tunerctl names it.
  std::string name;
  // The descriptor's own, unless Constraints::allow_f32_compute took effect.
  cudnnDataType_t compute_type = CUDNN_DATA_FLOAT;
  // The workspace size that cuDNN needs for your descriptors.
  size_t workspace_bytes = 0;
};

// A kernel of the legacy API.
struct TUNERD_EXPORT AlgorithmChoice : Answer {
  // Sets math_type and compute_type on `convolution`, which must be done before
  // the algorithm runs. They can differ between the passes of one layer, so
  // give each pass a descriptor of its own.
  cudnnStatus_t ApplyTo(
      cudnnConvolutionDescriptor_t convolution) const noexcept;

  // `algorithm`, as the type that its pass takes.
  cudnnConvolutionFwdAlgo_t forward() const noexcept {
    return static_cast<cudnnConvolutionFwdAlgo_t>(algorithm);
  }
  cudnnConvolutionBwdDataAlgo_t backward_data() const noexcept {
    return static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm);
  }
  cudnnConvolutionBwdFilterAlgo_t backward_filter() const noexcept {
    return static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm);
  }

  int algorithm = 0;
  cudnnMathType_t math_type = CUDNN_DEFAULT_MATH;
};

// The kernels of a whole network, which share one workspace.
struct NetworkChoice {
  bool ok() const noexcept { return status == CUDNN_STATUS_SUCCESS; }

  // The status of the first choice that failed. The other choices stay valid.
  cudnnStatus_t status = CUDNN_STATUS_INTERNAL_ERROR;
  // One for each convolution, in order; none if memory ran out.
  std::vector<AlgorithmChoice> choices;
  // The size to allocate: the most that any choice needs.
  size_t workspace_bytes = 0;
};

// The ids that a plan's variant pack gives the tensors. They must differ. Plans
// that the daemon has compiled fit the defaults only; with other ids an engine
// that needs compiling is compiled again.
struct TensorUids {
  int64_t x = 'x';
  int64_t w = 'w';
  int64_t y = 'y';
};

// A kernel of the graph API, as a finalized execution plan. Copies share the
// plan, and the last one destroys it; that must happen before its handle is
// destroyed. It does not depend on the Client. As with any cuDNN plan, one
// thread at a time may execute it.
class TUNERD_EXPORT Plan : public Answer {
 public:
  // For cudnnBackendExecute. Null unless ok(). Do not destroy it. For a rewrite
  // it is the plan of the best plain kernel.
  cudnnBackendDescriptor_t get() const noexcept;

  // Whether Execute runs a rewrite; see Client::BuildFastestPlan.
  bool is_rewrite() const noexcept;

  // Enqueues the pass on the handle's stream. The pointers are to the GPU's
  // memory: two are read, and the pass's output is overwritten. `workspace`
  // holds at least workspace_bytes.
  cudnnStatus_t Execute(cudnnHandle_t handle, const void* x, const void* w,
                        const void* y, void* workspace) const noexcept;

 private:
  friend class Client;
  struct Impl;

  std::shared_ptr<const Impl> impl_;
};

// What to do about a convolution that tunerd has not measured.
enum class OnMiss {
  kWait,        // Synchronize the device and wait for a quick sweep.
  kBackground,  // Take the heuristic, and have it swept when the GPU is free.
  kSkip,        // Take the heuristic.
};

// What is left unset comes from the environment variable named.
struct Options {
  // TUNERD_SOCKET. Without either: the system's daemon for the current device
  // if it has this process's cuDNN, and otherwise the user's own.
  std::string socket;
  // TUNERD_ON_MISS, else kWait. Nothing waits while the handle's stream is
  // being captured.
  std::optional<OnMiss> on_miss;
  // TUNERD_MAX_WAIT, else 60: for all of a Client's waits together. A negative
  // value counts as 0.
  std::optional<double> max_wait_seconds;
  // Start the user's own daemon if no other will do. It exits when idle.
  bool start_daemon = false;
};

// Answers for whichever device is current on the calling thread; `handle` must
// be of that device. Each answer of the daemon's is first tried on your
// descriptors, and the latest are remembered. One Client is enough for a
// process.
//
// Threads may share a Client, each with a handle of its own. A process forked
// after the first question may use and destroy it, and gets the heuristic.
class TUNERD_EXPORT Client {
 public:
  // Connects at the first question.
  explicit Client(const Options& options = {}) noexcept;
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // For cudnnConvolutionForward, ...BackwardData and ...BackwardFilter.
  AlgorithmChoice ChooseAlgorithm(cudnnHandle_t handle,
                                  const Convolution& convolution,
                                  const Constraints& constraints = {}) noexcept;

  // The same for many at once, with one wait for all that miss.
  // Constraints::max_workspace_bytes is the budget for their shared workspace.
  NetworkChoice ChooseAlgorithms(cudnnHandle_t handle,
                                 const std::vector<Convolution>& network,
                                 const Constraints& constraints = {}) noexcept;

  // For the graph API, which has more kernels and costs less host time.
  Plan BuildPlan(cudnnHandle_t handle, const Convolution& convolution,
                 const Constraints& constraints = {},
                 const TensorUids& uids = {}) noexcept;

  // The same, but the answer may be a rewrite: another convolution with the
  // same result that runs faster, with copies around it. Only Plan::Execute
  // runs a rewrite, and it needs a workspace that is aligned to 16 bytes. If
  // the rewrite cannot be enqueued, Execute runs the plain kernel instead, so
  // workspace_bytes is enough for either.
  Plan BuildFastestPlan(cudnnHandle_t handle, const Convolution& convolution,
                        const Constraints& constraints = {},
                        const TensorUids& uids = {}) noexcept;

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace tunerd::client
