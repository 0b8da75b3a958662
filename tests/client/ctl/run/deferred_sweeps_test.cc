#include "host/paths.h"
#include "tests/client/ctl/run/fixture.h"

namespace tunerd {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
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

TEST_F(Deferred, SweepsAreDoneWhenRunEnds) {
  for (const int batch : {1, 2, 2}) Defer(batch);
  Decide(3, Missed(system_.socket()));
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              testing::EndsWith("sweeping 2 cases for the next run\n"));
  EXPECT_THAT(system_.Opened(), UnorderedElementsAre(1, 2));
  EXPECT_EQ(Field("choice", 0, {"dump"}).size(), 2);
}

TEST_F(Deferred, SweepsOfMoreCasesThanFitOneCallAreAllDone) {
  for (int batch = 1; batch <= 130; ++batch) Defer(batch);
  Expect(0, {"run", "--", job_});
  EXPECT_EQ(Field("choice", 0, {"dump"}).size(), 130);
}

TEST_F(Deferred, SweepsReachAnOwnDaemonThatHasExitedSince) {
  Decide(1, Missed(*UserSocket(kScriptedUuid)) + " sweep_deferred: true");
  Expect(0, {"run", "--", job_});
  EXPECT_THAT(own_.Opened(), UnorderedElementsAre(1));
}

TEST_F(Deferred, SweepsLeaveAScriptsSummaryOnTheLastLine) {
  Defer(1);
  EXPECT_THAT(Expect(0, {"run", "--format", "json", "--", job_}).err,
              testing::EndsWith("}\n"));
  EXPECT_THAT(system_.Opened(), UnorderedElementsAre(1));
}

TEST_F(Deferred, SweepsDoNotHoldUpAFailedJob) {
  Defer(1);
  EXPECT_THAT(Expect(7, {"run", "--", "sh", "-c", job_ + "; exit 7"}).err,
              Not(HasSubstr("sweeping")));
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
  EXPECT_THAT(Expect(0, {"run", "--max-wait", "1.5", "--", job_}).err,
              HasSubstr("--max-wait is used up"));
}

TEST_F(Deferred, SweepsGiveWayToASignalAndTheJobsStatusStays) {
  Defer(1);
  system_.Set(Cue::kHold);
  ASSERT_OK_AND_ASSIGN(
      const auto run,
      Subprocess::Start(
          {.argv = {"tunerctl", "run", "--max-wait", "3600", "--", job_}}));
  ASSERT_TRUE(system_.AwaitOpened(1));
  run->Kill(SIGTERM);
  EXPECT_TRUE(run->Wait().ok());
}

}  // namespace
}  // namespace tunerd
