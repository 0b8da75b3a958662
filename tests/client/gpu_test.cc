// The C++ library and its example with a real GPU, daemon and worker.
#include <cuda_runtime_api.h>

#include "absl/cleanup/cleanup.h"
#include "client/cudnn/cudnn_device.h"
#include "conv/problem.h"
#include "dnn/legacy.h"
#include "host/paths.h"
#include "host/subprocess.h"
#include "host/user_daemon.h"
#include "tests/support/support.h"
#include "tunerd/client.h"

namespace tunerd::client {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// In a bundle or on PATH, else in the build tree.
std::string Program(const std::string& name) {
  return FindProgram(name).value_or(BuildPath("bin/" + name));
}

class OnAGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (const cudaError_t error = cudaSetDevice(0); error != cudaSuccess) {
      GTEST_SKIP() << "needs a GPU: " << cudaGetErrorString(error);
    }
    ASSERT_EQ(cudnnCreate(&handle_), CUDNN_STATUS_SUCCESS);
    ASSERT_OK_AND_ASSIGN(cudnn_, ProcessCudnn());
    ASSERT_OK_AND_ASSIGN(const CallerIdentity caller,
                         CudnnDevice(*cudnn_, handle_).Identify());
    ASSERT_OK_AND_ASSIGN(
        daemon_,
        Subprocess::Start(
            {.argv = {Program("tunerd"), "--user", "--device", caller.uuid,
                      "--socket", socket_, "--db", folder_ / "cache.db",
                      "--cudnn-dir", caller.cudnn.dir()},
             .die_with_parent = true}));
    while (!IsListening(socket_)) {
      ASSERT_FALSE(daemon_->Wait(absl::Milliseconds(5))) << "tunerd has exited";
    }
  }

  void TearDown() override {
    if (handle_ != nullptr) cudnnDestroy(handle_);
  }

  // Holds every element of x and w at 1, and runs the plan.
  std::vector<uint16_t> ForwardOfOnes(const Plan& plan,
                                      const v1::Problem& problem) {
    constexpr uint16_t kOneInBf16 = 0x3f80;
    std::vector<uint16_t> host(Elements(problem.x()), kOneInBf16);
    const size_t bytes = host.size() * sizeof host[0];
    char* memory = nullptr;
    EXPECT_EQ(cudaMalloc(reinterpret_cast<void**>(&memory),
                         2 * bytes + plan.workspace_bytes),
              cudaSuccess);
    const absl::Cleanup release = [memory] { cudaFree(memory); };
    cudaMemcpy(memory, host.data(), bytes, cudaMemcpyHostToDevice);
    EXPECT_EQ(plan.Execute(handle_, memory, memory, memory + bytes,
                           memory + 2 * bytes),
              CUDNN_STATUS_SUCCESS);
    host.resize(Elements(problem.y()));
    EXPECT_EQ(cudaMemcpy(host.data(), memory + bytes,
                         host.size() * sizeof host[0], cudaMemcpyDeviceToHost),
              cudaSuccess);
    return host;
  }

  Convolution Forward(const v1::Problem& problem) {
    descriptors_ =
        LegacyDescriptors::Create(*cudnn_, problem, problem.compute_type(),
                                  v1::MATH_TYPE_DEFAULT)
            .value();
    const LegacyCall call = descriptors_.call();
    return {Pass::kForward, call.x, call.w, call.convolution, call.y};
  }

  const TempDir folder_;
  const std::string socket_ = folder_ / "tunerd.sock";
  std::unique_ptr<Subprocess> daemon_;
  const Cudnn* cudnn_ = nullptr;
  cudnnHandle_t handle_ = nullptr;
  LegacyDescriptors descriptors_;
};

TEST_F(OnAGpu, TheExampleTrainsFromSweepsThenFromTheCacheThenWithoutTunerd) {
  const auto train = [&](const std::vector<std::string>& flags) {
    ProcessSpec spec = {.argv = {Program("tunerd-example-train")},
                        .environment = {{"TUNERD_SOCKET", socket_}}};
    spec.argv.insert(spec.argv.end(), flags.begin(), flags.end());
    const ProcessOutput output = RunAndCapture(spec, absl::Minutes(2)).value();
    EXPECT_TRUE(output.exit.ok()) << output.out << output.err;
    return output.out;
  };
  EXPECT_THAT(train({"--require-daemon"}), HasSubstr(" swept "));
  EXPECT_THAT(train({"--require-daemon"}), HasSubstr(" cache "));
  daemon_ = nullptr;
  EXPECT_THAT(train({}), Not(HasSubstr(" cache ")));
}

// cuDNN compiles its best engine for such a layer at run time.
TEST_F(OnAGpu, ADepthwisePlanComputesTheSumFromASweepAndFromTheCache) {
  const v1::Problem problem = CanonicalProblem(
      "pass: PASS_FWD dtype: DATA_TYPE_BF16 layout: LAYOUT_NHWC "
      "x { dims: [16, 96, 56, 56] } w { dims: [96, 1, 7, 7] }");
  constexpr uint16_t k49InBf16 = 0x4244;
  for (int round = 0; round < 2; ++round) {
    const Plan plan =
        Client({.socket = socket_}).BuildPlan(handle_, Forward(problem));
    ASSERT_NE(plan.source, Source::kHeuristic) << plan.reason;
    EXPECT_EQ(std::ranges::count(ForwardOfOnes(plan, problem), k49InBf16),
              Elements(problem.y()))
        << plan.name;
  }
}

TEST_F(OnAGpu, AMissLeavesACaptureIntact) {
  Client client({.socket = socket_});
  const Convolution forward = Forward(CanonicalProblem(
      "pass: PASS_FWD dtype: DATA_TYPE_F32 x { dims: [8, 16, 32, 32] } "
      "w { dims: [16, 16, 3, 3] }"));
  // cuDNN loads its parts at the first question, which a capture may not allow.
  Client({.socket = socket_, .on_miss = OnMiss::kSkip})
      .BuildPlan(handle_, forward);
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking),
            cudaSuccess);
  cudnnSetStream(handle_, stream);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal),
            cudaSuccess);
  EXPECT_THAT(client.BuildPlan(handle_, forward).reason, HasSubstr("captured"));
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  cudaGraphDestroy(graph);
  EXPECT_EQ(client.BuildPlan(handle_, forward).source, Source::kSwept);
  cudnnSetStream(handle_, nullptr);
  cudaStreamDestroy(stream);
}

}  // namespace
}  // namespace tunerd::client
