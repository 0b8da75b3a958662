#include "tests/tuner/sweep_fixture.h"

namespace tunerd {
namespace {

// Engine 0 is the fastest. But in a race, the settings of engine 1 find their
// code cached, and it does not.
class SharedCode : public SweepFixture {
 protected:
  SharedCode() {
    gpu_.fetch_code_us = 4;
    gpu_.noise = 0.005;
    AddEngine(48);
    for (int split = 1; split < 6; ++split) {
      gpu_.kernels.push_back({EngineChoice(1, {{0, split}}), 50});
    }
  }

  // Engine 0 leaves the heuristic's list.
  void HideTheFastest(worker::List::Source list) {
    gpu_.kernels[0].list = list;
  }
};

TEST_F(SharedCode, DoesNotBeatAKernelThatTheJobMightHaveHad) {
  for (const v1::Effort effort : {v1::EFFORT_QUICK, v1::EFFORT_DEEP}) {
    options_.effort = effort;
    EXPECT_EQ(Pick(SweepEntry()), "e0") << v1::Effort_Name(effort);
  }
}

TEST_F(SharedCode, DoesNotUnseatTheStoredWinner) {
  options_.incumbent = SweepEntry();
  HideTheFastest(worker::List::SOURCE_UNSPECIFIED);
  EXPECT_EQ(Pick(SweepEntry()), "e0");
}

TEST_F(SharedCode, DoesNotBeatAnotherEngineInADeepSweep) {
  options_.effort = v1::EFFORT_DEEP;
  HideTheFastest(worker::List::SOURCE_HEURISTIC_B);
  EXPECT_EQ(Pick(SweepEntry()), "e0");
}

TEST_F(SharedCode, DoesNotLiftAKernelThatItMetAboveAFasterOne) {
  gpu_.kernels[0].time_us = 49;
  for (int split = 6; split < 10; ++split) {
    gpu_.kernels.push_back({EngineChoice(1, {{0, split}}), 50});
  }
  gpu_.kernels.push_back(
      {EngineChoice(2, {{0, 1}}), 47});  // Not of the first ten.
  gpu_.noise = 0;
  EXPECT_EQ(Pick(SweepEntry()), "e2 0=1");
}

TEST_F(SharedCode, LeavesTheWinnerATimeThatItRanAt) {
  EXPECT_NEAR(SweepEntry().ranking(0).timing().time_us(), 48 + 4, 0.3);
}

TEST_F(SharedCode, ClaimsNoGainAndYieldsToADeterministicKernelIfTheyTie) {
  for (FakeKernel& kernel : gpu_.kernels)
    kernel.notes.set_nondeterministic(true);
  gpu_.kernels[0].time_us = 50;
  const v1::Entry entry = SweepEntry();
  EXPECT_NEAR(entry.baseline().timing().time_us(),
              entry.ranking(0).timing().time_us(), 0.5);

  gpu_.kernels[0].notes.Clear();
  std::swap(gpu_.kernels[0], gpu_.kernels[2]);  // No longer the baseline.
  EXPECT_EQ(Pick(SweepEntry()), "e0");
}

TEST_F(SharedCode, StillWinsIfItIsFasterSideBySide) {
  gpu_.kernels[0].time_us = 52;
  const v1::Entry entry = SweepEntry();
  EXPECT_THAT(Pick(entry), testing::StartsWith("e1"));
  const double ratio =
      entry.baseline().timing().time_us() / entry.ranking(0).timing().time_us();
  EXPECT_NEAR(ratio, 56.0 / 54, 0.01);
}

TEST_F(SharedCode, StaysTheWinnerIfItsChallengerCrashesInThePairedComparison) {
  // Only a paired comparison times exactly two kernels here.
  class CrashesOncePaired : public Runner {
   public:
    explicit CrashesOncePaired(FakeGpu& gpu) : gpu_(gpu) {}
    absl::StatusOr<worker::Result> Do(const worker::Step& step,
                                      absl::Duration timeout) override {
      if (step.time().choices_size() == 2)
        gpu_.kernels[0].fault = Fault::kCrash;
      return gpu_.Do(step, timeout);
    }
    absl::Time Now() const override { return gpu_.Now(); }

   private:
    FakeGpu& gpu_;
  } runner(gpu_);

  ASSERT_OK_AND_ASSIGN(const SweepResult result, Sweep(runner, key_, options_));
  EXPECT_THAT(Pick(result.entry), testing::StartsWith("e1"));
  ASSERT_EQ(result.entry.failures_size(), 1);
  EXPECT_EQ(result.entry.failures(0).choice().engine().index(), 0);
  EXPECT_EQ(result.entry.failures(0).cause(), v1::Failure::CAUSE_CRASH);
}

}  // namespace
}  // namespace tunerd
