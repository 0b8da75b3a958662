#include "host/paths.h"
#include "tests/client/ctl/run/fixture.h"

namespace tunerd {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

class Deferred : public RunJob {
 protected:
  void SetUp() override {
    ASSERT_OK(StartSystemDaemon({"--candidate-timeout", "600"}));
  }

  static std::string Missed(const std::string& socket) {
    return "outcome: OUTCOME_MISS socket: '" + socket + "'";
  }
  void Defer(int batch) const {
    Decide(batch, Missed(system_.socket()) + " sweep_deferred: true");
  }
};

TEST_F(Deferred, SweepsAreDoneDeeplyWhenRunEnds) {
  for (const int batch : {1, 2, 2}) Defer(batch);
  Decide(3, Missed(system_.socket()));
  const std::string said = Expect(0, {"run", "--", job_}).err;
  EXPECT_THAT(said, testing::EndsWith("tuning 2 cases for the next run\n"));
  EXPECT_THAT(system_.Opened(), UnorderedElementsAre(1, 2));
  EXPECT_EQ(Field("effort", 0, {"dump"}), (Words{"deep", "deep"}));
}

TEST_F(Deferred, SweepsReachAnOwnDaemonThatHasExitedSince) {
  Decide(1, Missed(*UserSocket(kScriptedUuid)) + " sweep_deferred: true");
  Expect(0, {"run", "--", job_});
  EXPECT_THAT(own_.Opened(), UnorderedElementsAre(1));
}

TEST_F(Deferred, SweepsLeaveAScriptsSummaryOnTheLastLine) {
  Defer(1);
  EXPECT_THAT(Expect(0, {"run", "--format", "json", "--", job_}).err,
              testing::ContainsRegex("--for-xla.*}\n$"));
  EXPECT_THAT(system_.Opened(), UnorderedElementsAre(1));
}

TEST_F(Deferred, SweepsOfAFailedJobAreAdvisedEveryTime) {
  Defer(1);
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(Expect(7, {"run", "--", "sh", "-c", job_ + "; exit 7"}).err,
                testing::ContainsRegex("to tune 1 case deeply.* --for-xla"));
  }
  EXPECT_THAT(system_.Opened(), IsEmpty());
}

TEST_F(Deferred, SweepsAreTheInnerRunsToDecide) {
  Defer(1);
  Expect(0, {"run", "--", "tunerctl", "run", "--max-wait", "0", "--", job_});
  EXPECT_THAT(system_.Opened(), IsEmpty());
}

TEST_F(Deferred, SweepsDoNotFollowAJobThatWasToldToStop) {
  Defer(1);
  const std::string stopped =
      "; trap 'exit 0' TERM; kill $PPID; while :; do sleep 0.01; done";
  Expect(0, {"run", "--", "sh", "-c", job_ + stopped});
  EXPECT_THAT(system_.Opened(), IsEmpty());
}

TEST_F(Deferred, SweepsThatFailAreAWarningAndNoFailure) {
  Defer(1);
  system_.Set(Cue::kNoKernels);
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              testing::ContainsRegex("no kernel.*the next run may still miss"));
  system_.Stop();
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              HasSubstr("no daemon listens"));
}

TEST_F(Deferred, SweepsAreAwaitedForNoMoreThanMaxWait) {
  Defer(1);
  system_.Set(Cue::kHold);
  EXPECT_THAT(Expect(0, {"run", "--max-wait", "0.3", "--", job_}).err,
              HasSubstr("1 of 1 not tuned: --max-wait is used up"));
}

TEST_F(Deferred, SweepsGiveWayToASignalOfWhichOnlyCtrlCShows) {
  Defer(1);
  system_.Set(Cue::kHold);
  const auto end_by = [this](int signal) {
    const size_t opened = system_.Opened().size();
    const auto run =
        Subprocess::Start(
            {.argv = {"tunerctl", "run", "--max-wait", "3600", "--", job_}})
            .value();
    EXPECT_TRUE(system_.AwaitOpened(static_cast<int>(opened) + 1));
    run->Kill(signal);
    return run->Wait();
  };
  EXPECT_TRUE(end_by(SIGTERM).ok());
  ASSERT_OK(system_.Restart());
  EXPECT_EQ(end_by(SIGINT).signal, SIGINT);
}

}  // namespace
}  // namespace tunerd
