// The worker against a real GPU and cuDNN.

#include "conv/choice.h"
#include "conv/select.h"
#include "dnn/driver.h"
#include "dnn/engines.h"
#include "dnn/plan.h"
#include "host/cudnn_install.h"
#include "tests/support/support.h"
#include "tuner/search/sweep.h"
#include "tuner/worker/arena.h"
#include "tuner/worker/gpu_runner.h"

namespace tunerd {
namespace {

class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    const absl::StatusOr<CudaDevice> device = IdentifyDevice(0);
    if (!device.ok())
      GTEST_SKIP() << "needs a GPU: " << device.status().message();
    ASSERT_OK_AND_ASSIGN(const std::string dir, FindUserCudnn());
    ASSERT_OK_AND_ASSIGN(cudnn_, Cudnn::Load(dir));
    *key_.mutable_device() = device->model;
    *key_.mutable_cudnn() = cudnn_->version();
    runner_ = NewGpuRunner(*cudnn_);
  }

  absl::StatusOr<SweepResult> SweepOf(const std::string& problem) {
    *key_.mutable_problem() = CanonicalProblem(problem);
    return Sweep(*runner_, key_, {});
  }

  const Cudnn* cudnn_ = nullptr;
  v1::Key key_;
  std::unique_ptr<Runner> runner_;
};

TEST_F(OnGpu, CudnnsOwnPickPassesVerificationForEveryKindOfProblem) {
  for (const char* shape : {"x { dims: [4, 24, 301] } w { dims: [40, 24, 5] } "
                            "dilation: 3 pad_before: 4",
                            "x { dims: [3, 32, 21, 18] } w { dims: [48, 8, 3, "
                            "2] } stride: [2, 1] pad_before: 1",
                            "x { dims: [2, 8, 7, 9, 11] } w { dims: [16, 8, 3, "
                            "3, 3] } mode: MODE_CONVOLUTION"}) {
    for (const char* dtype : {"F16", "BF16", "F32", "F64"}) {
      for (const char* kind : {"api: API_GRAPH layout: LAYOUT_NCHW",
                               "api: API_GRAPH layout: LAYOUT_NHWC",
                               "api: API_LEGACY layout: LAYOUT_NCHW",
                               "api: API_LEGACY layout: LAYOUT_NHWC"}) {
        for (const char* pass : {"FWD", "DGRAD", "WGRAD"}) {
          const std::string problem =
              absl::StrCat(shape, " dtype: DATA_TYPE_", dtype, " ", kind,
                           " pass: PASS_", pass);
          SCOPED_TRACE(problem);
          const absl::StatusOr<SweepResult> result = SweepOf(problem);
          // cuDNN has next to no kernels for channels-last f64.
          if (absl::IsUnimplemented(result.status()) &&
              key_.problem().dtype() == v1::DATA_TYPE_F64 &&
              key_.problem().layout() == v1::LAYOUT_NHWC) {
            continue;
          }
          EXPECT_OK(result);
          if (!result.ok()) continue;
          EXPECT_TRUE(result->entry.baseline().has_check())
              << result->entry.ShortDebugString();
        }
      }
    }
  }
}

TEST_F(OnGpu, TensorsWithGapsAndSmallAlignmentAreSwept) {
  ASSERT_OK_AND_ASSIGN(
      const SweepResult result,
      SweepOf("pass: PASS_FWD dtype: DATA_TYPE_F32 w { dims: [8, 5, 3, 3] } "
              "x { dims: [3, 5, 9, 9] alignment: 4 } pad_before: 1 "
              "y { strides: [720, 90, 10, 1] }"));
  EXPECT_GT(result.entry.ranking_size(), 0);
}

TEST_F(OnGpu, F16ArithmeticIsServedToWhoInsistsOnIt) {
  ASSERT_OK_AND_ASSIGN(
      const SweepResult result,
      SweepOf("api: API_LEGACY pass: PASS_FWD dtype: DATA_TYPE_F16 "
              "compute_type: DATA_TYPE_F16 x { dims: [8, 32, 28, 28] } "
              "w { dims: [32, 32, 3, 3] }"));
  const auto fitting = Select(result.entry, {});
  ASSERT_FALSE(fitting.empty());
  EXPECT_EQ(fitting[0]->choice().compute_type(), v1::DATA_TYPE_F16);
}

TEST_F(OnGpu, ASweepGivesItsMemoryBackAndOneThatCannotFitSaysSo) {
  const std::string layer =
      "pass: PASS_FWD dtype: DATA_TYPE_F32 w { dims: [64, 64, 3, 3] } ";
  ASSERT_OK(SweepOf(layer + "x { dims: [64, 64, 128, 128] }"));
  const uint64_t free = ReadMemory()->free_bytes();
  ASSERT_OK_AND_ASSIGN(const SweepResult again,
                       SweepOf(layer + "x { dims: [64, 64, 128, 128] }"));
  EXPECT_GT(again.memory_after.free_bytes(), free - (64 << 20));
  EXPECT_THAT(SweepOf(layer + "x { dims: [65536, 64, 1024, 1024] }"),
              Fails(absl::StatusCode::kResourceExhausted, "the tensors need"));
}

// Real kernels, each followed by a stray write.
class Saboteur : public Catalog {
 public:
  // Where the write goes and which byte it writes.
  static inline std::function<void*(const Buffers&)> target;
  static inline int byte;
  static inline bool spares_plain_kernels;

  static std::unique_ptr<Catalog> New(const Cudnn& cudnn, cudnnHandle_t handle,
                                      const v1::Problem& problem) {
    auto saboteur = std::make_unique<Saboteur>();
    saboteur->real_ = Catalog::Create(cudnn, handle, problem);
    cudnn.GetStream(handle, &saboteur->stream_);
    return saboteur;
  }

  absl::StatusOr<std::vector<worker::Offer>> List(
      const worker::List& list, const Provide& provide) override {
    return real_->List(list, provide);
  }

  absl::StatusOr<Kernel> Build(const v1::Choice& choice) override {
    ASSIGN_OR_RETURN(Kernel kernel, real_->Build(choice));
    if (spares_plain_kernels && !IsRewrite(choice)) return kernel;
    kernel.enqueue = [real = kernel.enqueue, this](const Buffers& buffers) {
      RETURN_IF_ERROR(real(buffers));
      return CheckCuda(
          cudaMemsetAsync(target(buffers), byte, sizeof(float), stream_),
          "sabotage");
    };
    return kernel;
  }

 private:
  std::unique_ptr<Catalog> real_;
  cudaStream_t stream_ = nullptr;
};

TEST_F(OnGpu, APlantedWrongElementUnwrittenElementAndOverrunAreEachCaught) {
  runner_ = NewGpuRunner(*cudnn_, Saboteur::New);
  Saboteur::spares_plain_kernels = false;
  const auto output = [](int64_t i) {
    return [i](const Buffers& buffers) -> void* {
      return static_cast<float*>(buffers.y) + i;
    };
  };
  const int64_t elements = int64_t{8} * 32 * 14 * 14;
  const struct {
    std::function<void*(const Buffers&)> target;
    int byte;
    v1::Failure::Cause cause;
  } faults[] = {{output(elements - 1), 0x44, v1::Failure::CAUSE_WRONG_RESULT},
                {output(12345), kPoison, v1::Failure::CAUSE_UNWRITTEN_OUTPUT},
                {output(elements), 0, v1::Failure::CAUSE_OVERRUN},
                {[](const Buffers& b) {
                   return static_cast<char*>(b.workspace) + b.workspace_bytes;
                 },
                 0, v1::Failure::CAUSE_OVERRUN}};
  *key_.mutable_problem() = SampleProblem();
  for (const auto& fault : faults) {
    Saboteur::target = fault.target;
    Saboteur::byte = fault.byte;
    ASSERT_OK_AND_ASSIGN(const SweepResult result, Sweep(*runner_, key_, {}));
    EXPECT_EQ(result.entry.ranking_size(), 0);
    ASSERT_GT(result.entry.failures_size(), 0);
    EXPECT_EQ(result.entry.failures(0).cause(), fault.cause);
  }
}

constexpr char kStem[] =
    "dtype: DATA_TYPE_BF16 layout: LAYOUT_NHWC x { dims: [64, 3, 224, 224] } "
    "w { dims: [64, 3, 7, 7] } stride: 2 pad_before: 3 pass: ";

TEST_F(OnGpu, EachPassOfAStemGetsAVerifiedRewrite) {
  for (const char* pass : {"PASS_FWD", "PASS_DGRAD", "PASS_WGRAD"}) {
    ASSERT_OK_AND_ASSIGN(const SweepResult result,
                         SweepOf(absl::StrCat(kStem, pass)));
    EXPECT_GT(result.entry.rewrites_size(), 0) << pass;
    for (const v1::Failure& failure : result.entry.rewrite_failures()) {
      EXPECT_EQ(failure.cause(), v1::Failure::CAUSE_TIME_OUT)
          << failure.ShortDebugString();
    }
  }
}

TEST_F(OnGpu, ARewriteWithOneWrongBorderElementOrAStrayWriteIsRejected) {
  runner_ = NewGpuRunner(*cudnn_, Saboteur::New);
  Saboteur::spares_plain_kernels = true;
  Saboteur::byte = 0x44;
  const struct {
    std::function<void*(const Buffers&)> target;
    v1::Failure::Cause cause;
  } faults[] = {{[](const Buffers& b) {
                   // The last column of a row in the middle of the batch.
                   return static_cast<uint16_t*>(b.y) +
                          ((31 * 112 + 57) * 112 + 111) * 64;
                 },
                 v1::Failure::CAUSE_WRONG_RESULT},
                {[](const Buffers& b) {
                   return static_cast<char*>(b.workspace) + b.workspace_bytes;
                 },
                 v1::Failure::CAUSE_OVERRUN}};
  for (const auto& fault : faults) {
    Saboteur::target = fault.target;
    ASSERT_OK_AND_ASSIGN(const SweepResult result,
                         SweepOf(absl::StrCat(kStem, "PASS_FWD")));
    EXPECT_GT(result.entry.ranking_size(), 0);
    EXPECT_EQ(result.entry.rewrites_size(), 0);
    EXPECT_THAT(
        result.entry.rewrite_failures(),
        testing::Contains(testing::Property(&v1::Failure::cause, fault.cause)));
  }
}

TEST_F(OnGpu, TheStoredPlanOfAnEngineCompiledAtRunTimeLoads) {
  ASSERT_OK_AND_ASSIGN(
      const SweepResult result,
      SweepOf("pass: PASS_FWD dtype: DATA_TYPE_BF16 layout: LAYOUT_NHWC "
              "x { dims: [128, 96, 56, 56] } w { dims: [96, 1, 7, 7] } "
              "pad_before: 3"));
  cudnnHandle_t raw = nullptr;
  ASSERT_EQ(cudnn_->Create(&raw), CUDNN_STATUS_SUCCESS);
  const std::shared_ptr<cudnnContext> handle(raw, cudnn_->Destroy);
  ASSERT_OK_AND_ASSIGN(
      const Graph graph,
      BuildGraph(*cudnn_, {.handle = raw}, key_.problem(), v1::DATA_TYPE_F32));
  ASSERT_OK_AND_ASSIGN(const auto offers,
                       Suggest(graph, CUDNN_HEUR_MODE_INSTANT));
  if (offers.empty() || !offers[0].notes().runtime_compiled()) {
    GTEST_SKIP() << "this cuDNN's depthwise pick is precompiled";
  }
  ASSERT_FALSE(result.plans.empty()) << result.entry.ShortDebugString();
  EXPECT_OK(LoadPlan(*cudnn_, {.handle = raw}, result.plans[0].json()));
}

}  // namespace
}  // namespace tunerd
