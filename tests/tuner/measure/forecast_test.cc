#include "tuner/measure/forecast.h"

#include "base/proto_time.h"
#include "conv/choice.h"
#include "conv/knobs.h"
#include "conv/problem.h"
#include "tests/tuner/sweep_fixture.h"

namespace tunerd {
namespace {

using ::testing::HasSubstr;

// Layers on which some of cuDNN's kernels take seconds.
constexpr const char* kSlowLayers[] = {
    "x { dims: [1, 1, 352, 352] } w { dims: [1, 1, 33, 33] }",
    "x { dims: [16, 3, 40, 320, 320] } w { dims: [3, 3, 2, 3, 3] }",
    "x { dims: [1, 64, 64000] } w { dims: [64, 64, 1024] }",
    "x { dims: [128, 256, 124, 124] } w { dims: [256, 1, 3, 3] } pad_before: 1",
    "x { dims: [64, 384, 256, 31] } w { dims: [384, 1, 31, 31] } pad_before: "
    "15",
    ("x { dims: [37, 3, 501, 223] } w { dims: [8, 3, 9, 5] } stride: [3, 2] "
     "dilation: [1, 2] pad_before: 2")};

v1::Problem SlowProblem(const char* layer, const char* more = "") {
  return CanonicalProblem(
      absl::StrCat("pass: PASS_DGRAD dtype: DATA_TYPE_F32 ", layer, " ", more));
}

TEST(Slices, AreTheSameLayerWithFarLessWorkInTheSameMemory) {
  for (const char* layer : kSlowLayers) {
    for (const char* layout : {"layout: LAYOUT_NCHW", "layout: LAYOUT_NHWC"}) {
      SCOPED_TRACE(absl::StrCat(layer, " ", layout));
      const v1::Problem problem = SlowProblem(layer, layout);
      EXPECT_TRUE(NeedsForecast(problem, NotesOf("tensor_core: true")));
      const std::vector<Slice> slices = SlicesOf(problem);
      ASSERT_GE(slices.size(), 2);
      EXPECT_LE(slices.back().share, 1.0 / 16);
      EXPECT_TRUE(std::ranges::is_sorted(slices, {}, &Slice::share));
      for (const auto& [slice, least_share, share] : slices) {
        EXPECT_THAT(slice.w(), EqualsProto(problem.w()));
        EXPECT_EQ(slice.layout(), problem.layout());
        EXPECT_LE(Flops(slice), share * Flops(problem) * (1 + 1e-9));
        EXPECT_GE(Flops(slice), least_share * Flops(problem) * (1 - 1e-9));
        EXPECT_LT(Span(slice.x()), Span(problem.x()));
        EXPECT_LT(Span(slice.y()), Span(problem.y()));
      }
    }
  }
}

class SlowKernels : public SweepFixture {
 protected:
  SlowKernels() { *key_.mutable_problem() = SlowProblem(kSlowLayers[0]); }
};

TEST_F(SlowKernels, ThatCannotWinAreNeverLaunched) {
  for (const char* layer : kSlowLayers) {
    for (const char* api : {"api: API_GRAPH", "api: API_LEGACY"}) {
      SCOPED_TRACE(absl::StrCat(layer, " ", api));
      *key_.mutable_problem() = SlowProblem(layer, api);
      gpu_ = FakeGpu();
      for (const double time_us : {4e6, 151.0, 4e7, 900.0, 2e6}) {
        const int index = static_cast<int>(gpu_.kernels.size());
        FakeKernel& kernel = AddEngine(time_us);
        if (key_.problem().api() == v1::API_LEGACY) {
          kernel.choice = AlgorithmChoice(index);
        }
      }
      const v1::Entry entry = SweepEntry();
      ASSERT_GT(entry.ranking_size(), 0);
      EXPECT_EQ(KernelNumber(entry.ranking(0).choice()), 1);
      EXPECT_LT(FromProto(entry.sweep_time()), absl::Seconds(2));
      EXPECT_EQ(entry.provisional(), v1::PROVISIONAL_UNSPECIFIED);
      ASSERT_EQ(entry.failures_size(), 3);
      for (const v1::Failure& failure : entry.failures()) {
        EXPECT_EQ(gpu_.Runs(failure.choice()), 0);
        EXPECT_EQ(failure.cause(), v1::Failure::CAUSE_TIME_OUT);
        EXPECT_THAT(failure.detail(), HasSubstr("not run"));
      }
    }
  }
}

TEST_F(SlowKernels, AreNotLookedForInAnEngineThatHasBeenFast) {
  for (int knob = 0; knob < 5; ++knob) {
    AddEngine(150).choice = EngineChoice(7, {{2, knob}});
  }
  EXPECT_EQ(SweepEntry().candidates_run(), 5);
  EXPECT_EQ(std::ranges::count_if(gpu_.steps, &worker::Step::has_probe), 1);
}

TEST_F(SlowKernels, AreRunIfNothingIsFaster) {
  for (const double time_us : {3e6, 8e5, 7e5, 2e7}) AddEngine(time_us);
  EXPECT_EQ(Pick(SweepEntry()), "e2");
  EXPECT_EQ(gpu_.Runs(EngineChoice(3)), 0);
}

TEST_F(SlowKernels, AreRunForAStricterClassIfThatTakesLittleTime) {
  AddEngine(151).notes.set_nondeterministic(true);
  AddEngine(4e6);
  AddEngine(1e5);
  EXPECT_EQ(Pick(SweepEntry(), "deterministic: true"), "e2");
}

TEST_F(SlowKernels, OfMillisecondsAreRunOnlyForTheirSmallWorkspaces) {
  AddEngine(151).workspace_bytes = 1 << 30;
  AddEngine(10'000).notes.set_tensor_core(true);
  AddEngine(100'000);
  EXPECT_EQ(Pick(SweepEntry(), "max_workspace_bytes: 0"), "e1");
  options_.wants_small_workspaces = false;
  EXPECT_EQ(SweepEntry().candidates_run(), 1);
}

TEST_F(SlowKernels, AreALastResortIfThatTakesLittleTime) {
  AddEngine(151).workspace_bytes = 1 << 30;
  AddEngine(4e6);
  EXPECT_EQ(Pick(SweepEntry(), "max_workspace_bytes: 0"), "none");
  AddEngine(100'000);
  EXPECT_EQ(Pick(SweepEntry(), "max_workspace_bytes: 0"), "e2");
  EXPECT_EQ(gpu_.Runs(EngineChoice(1)), 0);
}

TEST_F(SlowKernels, ThatAreSlowWithHardlyAnyWorkSpeakForTheirEngine) {
  options_.wants_small_workspaces = false;
  AddEngine(151);
  for (int knob = 0; knob < 5; ++knob) {
    FakeKernel& looping = AddEngine(18'000);
    looping.choice = EngineChoice(7, {{2, knob}});
    looping.least_us = 12'000;
  }
  EXPECT_EQ(SweepEntry().candidates_run(), 1);
  EXPECT_EQ(
      std::ranges::count_if(gpu_.steps,
                            [](const worker::Step& step) {
                              return KernelNumber(step.probe().choice()) == 7;
                            }),
      1);
}

TEST_F(SlowKernels, DoNotSpeakForOtherSettingsThatSplitTheWork) {
  AddEngine(900);
  AddEngine(1e8).choice = EngineChoice(7, {{kKnobSplitK, 1}});
  AddEngine(500).choice = EngineChoice(7, {{kKnobSplitK, 15}});
  for (const bool thorough : {false, true}) {
    options_.wants_small_workspaces = thorough;
    EXPECT_THAT(SweepEntry().ranking(0).choice(),
                EqualsProto(gpu_.kernels.back().choice));
  }
}

TEST_F(SlowKernels, GetTheirTurnIfTheKernelThatRuledThemOutFailsLate) {
  options_.wants_small_workspaces = false;
  for (const Fault fault : {Fault::kNotRepeatable, Fault::kCrashWhenTimed}) {
    gpu_ = FakeGpu();
    AddEngine(500).fault = fault;
    AddEngine(2'500);
    AddEngine(4e6);
    EXPECT_EQ(Pick(SweepEntry()), "e1");
    EXPECT_EQ(gpu_.Runs(EngineChoice(2)), 0);
  }
}

TEST_F(SlowKernels, AreNotConfusedWithAFirstKernelThatWaitsForTheDisk) {
  AddEngine(150);
  AddEngine(5'000);
  gpu_.before_step = [loaded = false](const worker::Step& step) mutable {
    return step.has_probe() && !std::exchange(loaded, true)
               ? absl::DeadlineExceededError("still loading")
               : absl::OkStatus();
  };
  EXPECT_EQ(Pick(SweepEntry()), "e0");
}

TEST_F(SlowKernels, ThatOutlastASliceEndTheWorkerOnlyOnce) {
  AddEngine(151);
  for (int knob = 0; knob < 3; ++knob) {
    AddEngine(1e10).choice = EngineChoice(7, {{2, knob}});
  }
  const v1::Entry entry = SweepEntry();
  EXPECT_LT(FromProto(entry.sweep_time()), absl::Seconds(1.5));
  ASSERT_EQ(entry.failures_size(), 3);
  for (const v1::Failure& failure : entry.failures()) {
    EXPECT_EQ(failure.cause(), v1::Failure::CAUSE_TIME_OUT);
  }
}

TEST_F(SlowKernels, StillGiveTheBaselineWhenAStoredWinnerRunsFirst) {
  options_.wants_small_workspaces = false;
  AddEngine(30'000);
  AddEngine(151);
  options_.incumbent = SweepEntry();
  EXPECT_TRUE(SweepEntry().baseline().has_timing());
}

TEST_F(SlowKernels, AreNotConfusedWithOnesThatASliceCannotKeepBusy) {
  AddEngine(30'000);
  AddEngine(20'000).least_us = 20'000;
  EXPECT_EQ(Pick(SweepEntry()), "e1");
}

TEST_F(SlowKernels, AreNotRecordedAsHangsEvenIfNoForecastWasMade) {
  *key_.mutable_problem() = SampleProblem(256);
  ASSERT_FALSE(NeedsForecast(key_.problem(), {}));
  AddEngine(100);
  AddEngine(1.5e7);
  const v1::Entry entry = SweepEntry();
  ASSERT_EQ(entry.failures_size(), 1);
  EXPECT_EQ(entry.failures(0).cause(), v1::Failure::CAUSE_TIME_OUT);
}

TEST_F(SlowKernels, InAStoredEntryDoNotKeepItFromBeingTunedAgain) {
  AddEngine(151).notes.set_nondeterministic(true);
  AddEngine(1000);
  options_.incumbent = SweepEntry();
  gpu_.kernels[1].time_us = 4e6;
  EXPECT_EQ(SweepEntry().ranking_size(), 1);
}

}  // namespace
}  // namespace tunerd
