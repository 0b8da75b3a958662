#include "base/proto_time.h"
#include "conv/choice.h"
#include "conv/knobs.h"
#include "tests/tuner/sweep_fixture.h"
#include "tuner/search/launch_search.h"

namespace tunerd {
namespace {

constexpr int kTile = 2;

// Engine 1 has three tiles, each best at another split; the heuristic knows
// only a poor setting of it.
class DeepSweep : public SweepFixture {
 protected:
  DeepSweep() {
    options_.effort = v1::EFFORT_DEEP;
    AddEngine(1000);
    gpu_.kernels.push_back(
        {EngineChoice(1, {{kKnobSplitK, 2}, {kTile, 0}}), Model(0, 2)});
    for (int tile = 0; tile < 3; ++tile) {
      worker::Offer& offer = gpu_.engines.emplace_back(
          Parse<worker::Offer>("knobs { type: 0 min: 1 max: 2048 step: 1 }"));
      *offer.mutable_choice() = EngineChoice(1, {{kTile, tile}});
    }
    gpu_.model = [](const v1::Choice& choice) -> std::optional<FakeKernel> {
      if (choice.engine().index() != 1) return std::nullopt;
      return FakeKernel{.time_us = Model(choice.engine().knobs(1).value(),
                                         LaunchOf(choice).split)};
    };
  }

  // The least is 200, for tile 2 at a split of 300.
  static double Model(int64_t tile, int64_t split) {
    const double best_split = 100.0 * static_cast<double>(tile + 1);
    const double share = static_cast<double>(split) / best_split;
    return (160 - 30 * static_cast<double>(tile)) * (share + 1 / share);
  }
};

TEST_F(DeepSweep, ClimbsToAKernelAndSplitThatNoHeuristicNames) {
  gpu_.noise = 0.005;
  const v1::Entry entry = SweepEntry();
  EXPECT_NEAR(entry.ranking(0).timing().time_us(), 200, 5);
  EXPECT_EQ(entry.effort(), v1::EFFORT_DEEP);
  EXPECT_LT(entry.candidates_run(), 200);
}

TEST_F(DeepSweep, FindsTheBestOfManyCloseKernelsAndStoresTrueTimes) {
  gpu_ = FakeGpu();
  gpu_.noise = 0.008;
  gpu_.seesaw = 0.04;
  AddEngine(100);
  for (int i = 1; i < 200; ++i) {
    AddEngine(103 + i % 8).list = worker::List::SOURCE_HEURISTIC_B;
  }
  for (int sweep = 0; sweep < 20; ++sweep) {
    FakeGpu gpu = gpu_;
    gpu.Seed(sweep);
    const v1::Entry entry = Sweep(gpu, key_, options_)->entry;
    EXPECT_EQ(Pick(entry), "e0") << sweep;
    EXPECT_NEAR(entry.baseline().timing().time_us(), 102, 1.5) << sweep;
  }
}

TEST_F(DeepSweep, IsNotMisledByKernelsTimedBeforeTheGpuSlowedDown) {
  gpu_ = FakeGpu();
  gpu_.noise = 0.005;
  gpu_.slowdown_per_second = 0.5;
  for (int i = 0; i < 200; ++i) {
    AddEngine(i == 100 ? 100 : 104 + i % 8).list =
        i < 10 ? worker::List::SOURCE_HEURISTIC
               : worker::List::SOURCE_HEURISTIC_B;
  }
  EXPECT_EQ(Pick(SweepEntry()), "e100");
}

TEST_F(DeepSweep, TakesEveryListAndEveryEngine) {
  AddEngine(50).list = worker::List::SOURCE_HEURISTIC_B;
  EXPECT_EQ(Pick(SweepEntry()), "e2");

  gpu_.kernels.push_back({.choice = EngineChoice(9),
                          .time_us = 20,
                          .notes = NotesOf("runtime_compiled: true"),
                          .list = worker::List::SOURCE_UNSPECIFIED});
  worker::Offer& offer = gpu_.engines.emplace_back();
  *offer.mutable_choice() = EngineChoice(9);
  *offer.mutable_notes() = gpu_.kernels.back().notes;
  EXPECT_EQ(Pick(SweepEntry()), "e9");
}

TEST_F(DeepSweep, TriesEveryKernelOfAnEngineWhoseFirstOnesAreFarBehind) {
  gpu_.kernels = {{EngineChoice(0), 100}};
  gpu_.engines.clear();
  for (int tile = 0; tile < 5; ++tile) {
    const v1::Choice choice = EngineChoice(1, {{kTile, tile}});
    *gpu_.engines.emplace_back().mutable_choice() = choice;
    gpu_.kernels.push_back({.choice = choice,
                            .time_us = tile == 4 ? 80.0 : 400.0,
                            .list = worker::List::SOURCE_UNSPECIFIED});
  }
  EXPECT_EQ(Pick(SweepEntry()), "e1 2=4");
}

TEST_F(DeepSweep, LeavesTimeToCompileHoweverManyKernelsAreFarBehind) {
  gpu_.kernels = {{EngineChoice(0), 3000}};
  gpu_.engines.clear();
  for (int kernel = 0; kernel < 300; ++kernel) {
    *gpu_.engines.emplace_back().mutable_choice() =
        EngineChoice(1 + kernel % 10, {{kTile, kernel}});
  }
  worker::Offer& compiled = gpu_.engines.emplace_back();
  *compiled.mutable_choice() = EngineChoice(99);
  compiled.mutable_notes()->set_runtime_compiled(true);
  gpu_.model = [](const v1::Choice& choice) {
    return FakeKernel{.time_us = choice.engine().index() == 99 ? 2e3 : 12e3};
  };
  EXPECT_EQ(Pick(SweepEntry()), "e99");
}

TEST_F(DeepSweep, SearchesNoLongerThanItsBudget) {
  const int unhurried = SweepEntry().candidates_run();
  options_.budget = absl::Milliseconds(20);
  const v1::Entry entry = SweepEntry();
  EXPECT_LT(entry.candidates_run(), unhurried / 2);
  EXPECT_EQ(entry.provisional(), v1::PROVISIONAL_UNSPECIFIED);
}

TEST_F(DeepSweep, DoesNotClimbFromAWrongKernel) {
  gpu_.model = [right = gpu_.model](const v1::Choice& choice) {
    std::optional<FakeKernel> kernel = right(choice);
    if (kernel && choice.engine().knobs(1).value() == 2)
      kernel->fault = Fault::kWrongResult;
    return kernel;
  };
  const v1::Entry entry = SweepEntry();
  EXPECT_NEAR(entry.ranking(0).timing().time_us(), 260, 6);
  EXPECT_LE(entry.failures_size(), 8);
}

TEST_F(DeepSweep, KeepsWhatItHasIfItsGuessesCrashOrHang) {
  options_.budget = absl::Seconds(5);
  for (const Fault fault : {Fault::kCrash, Fault::kHang}) {
    gpu_.model = [fault](const v1::Choice&) {
      return FakeKernel{.fault = fault};
    };
    const v1::Entry entry = SweepEntry();
    EXPECT_EQ(Pick(entry), "e0");
    EXPECT_LT(FromProto(entry.sweep_time()), absl::Seconds(8));
    ASSERT_THAT(entry.failures_size(),
                testing::AllOf(testing::Ge(1), testing::Le(3)));
    EXPECT_NE(entry.failures(0).cause(), v1::Failure::CAUSE_HANG);
  }
}

TEST_F(DeepSweep, IsNotUndoneByALaterQuickOne) {
  options_.incumbent = SweepEntry();
  options_.effort = v1::EFFORT_QUICK;
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Pick(entry), Pick(*options_.incumbent));
  EXPECT_EQ(entry.effort(), v1::EFFORT_DEEP);
  EXPECT_EQ(FromProto(entry.budget()), options_.budget);
}

TEST(LaunchSearch, GivesEachSliceButTheLastABufferAndSortsItsKnobs) {
  auto offer = Parse<worker::Offer>(
      "knobs { type: 12 min: 1 max: 2048 step: 1 } "
      "knobs { type: 17 min: 1 max: 2048 step: 1 }");
  *offer.mutable_choice() = EngineChoice(30, {{kTile, 5}, {14, 3}});
  const LaunchSearch search(offer, 132);
  EXPECT_EQ(ChoiceKey(search.ChoiceFor({.split = 64})),
            "f32 e30 2=5 12=63 14=3 17=64");
  EXPECT_EQ(search.Next({}, false)->launch.split, 2);
}

}  // namespace
}  // namespace tunerd
