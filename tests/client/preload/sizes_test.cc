// Jobs whose input size changes, and what their log counts.
#include "client/job/job_log.h"
#include "tests/client/preload/fixture.h"

namespace tunerd {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

// The layer is tuned at batch 8.
class PreloadSizes : public Preload {
 protected:
  PreloadSizes() {
    SeedRewrites(graph_, {tf32_, plain_}, {RealRewrite(kTf32Notes, 50)},
                 "baseline { choice { engine { index: 1 } compute_type: "
                 "DATA_TYPE_F32 } timing { time_us: 400 } } "
                 "measured_at { seconds: 1 }");
    machine_.Set("TUNERD_JOB_DIR", job_dir_);
  }

  std::vector<job::Record> Records() const {
    return ReadJobLog(job_dir_).value();
  }

  std::vector<bool> Flags(bool (job::Record::*flag)() const) const {
    std::vector<bool> flags;
    for (const job::Record& record : Records())
      flags.push_back((record.*flag)());
    return flags;
  }

  const v1::Candidate tf32_ = Timed(RealEngine(kTf32Notes, true), 100);
  const v1::Candidate plain_ = Timed(RealEngine(kPlainNotes, true), 300);
  const std::string job_dir_ = machine_.MakeFolder("job");
};

TEST_F(PreloadSizes, GetTheNearestRankingAndRewriteWithoutAHeuristicOrASweep) {
  machine_.Set("TUNERD_LOG", "1");
  auto reports = Job({"pass=wgrad batch=12", "pass=wgrad batch=5 thread",
                      "pass=wgrad batch=11 top_first"});
  EXPECT_THAT(reports, Each(Contains(Pair("ran", Tag(tf32_)))));
  EXPECT_THAT(reports,
              Each(Contains(Pair("work", "copy(x),copy(y),plan(),copy(w),"))));
  EXPECT_THAT(reports, Each(Contains(Pair("heuristics", "0"))));
  EXPECT_GT(reports[0].Number("workspace"), reports[1].Number("workspace"));
  EXPECT_THAT(said_, HasSubstr(": nearest channels last: eng"));
  EXPECT_THAT(daemon_.Opened(), ElementsAre());
  EXPECT_EQ(Records().at(0).outcome(), v1::OUTCOME_NEAREST);
}

TEST_F(PreloadSizes, ThatShareAnAnswerShareItsRewriteOnlyWhereItCarries) {
  // With twice the channels, the inner input reaches 2^31 bytes at batch 5350.
  v1::Candidate padded = RealRewrite(kTf32Notes, 50);
  padded.mutable_choice()->mutable_rewrite()->mutable_recipe()->set_x_multiple(
      128);
  v1::Problem large = graph_;
  large.mutable_x()->set_dims(0, 5000);
  large.mutable_y()->set_dims(0, 5000);
  SeedRewrites(large, {tf32_, plain_}, {padded});
  auto reports = Job({"pass=wgrad batch=5300", "pass=wgrad batch=5400"});
  EXPECT_THAT(reports[0]["work"], HasSubstr("copy"));
  EXPECT_EQ(reports[1]["work"], "plan(xyw),");
  EXPECT_EQ(reports[1]["heuristics"], "0");
}

TEST_F(PreloadSizes, AreSweptIfFarOrIfExactOnesAreAskedFor) {
  Step("pass=wgrad batch=64");
  machine_.Set("TUNERD_EXACT_SIZES", "1");
  Step("pass=wgrad batch=9");
  EXPECT_THAT(daemon_.Opened(), ElementsAre(64, 9));
}

TEST_F(PreloadSizes, ThatKeepComingBackAreSweptWithoutAWait) {
  const auto reports =
      Job({"pass=wgrad batch=9 executions=39",
           "pass=wgrad batch=10 executions=90", "pass=wgrad batch=11 capture"});
  EXPECT_THAT(reports, Each(Contains(Pair("synchronizations", "0"))));
  ASSERT_TRUE(daemon_.AwaitOpened(2));
  EXPECT_THAT(daemon_.Opened(), ElementsAre(10, 11));
}

TEST_F(PreloadSizes, SeenOnceAreNotSweptThoughAStepRepeatsTheLayer) {
  // Nothing shows that the first is one step's.
  Job({"pass=wgrad batch=9 executions=64", "pass=wgrad batch=10 executions=64",
       "pass=wgrad batch=11 executions=64",
       "pass=wgrad batch=12 executions=128",
       "pass=wgrad batch=13 executions=1000",
       "pass=wgrad batch=14 executions=400"});
  ASSERT_TRUE(daemon_.AwaitOpened(4));
  EXPECT_THAT(daemon_.Opened(), ElementsAre(9, 12, 13, 14));
  EXPECT_THAT(Flags(&job::Record::recurring),
              ElementsAre(true, false, false, true, true, true));
}

TEST_F(PreloadSizes, ThatRunTheHeuristicsPickComeBackByTheSameRule) {
  Seed(graph_, {tf32_, plain_}, {},
       "baseline { choice { engine { index: 1 } compute_type: DATA_TYPE_F32 } "
       "timing { time_us: 10 } } measured_at { seconds: 2 }");
  auto reports = Job({"pass=wgrad batch=9 executions=39",
                      "pass=wgrad batch=10 executions=64",
                      "pass=wgrad batch=11 executions=128"});
  EXPECT_EQ(reports[0]["listed"], Unaided("pass=wgrad batch=9")["listed"]);
  ASSERT_TRUE(daemon_.AwaitOpened(1));
  EXPECT_THAT(daemon_.Opened(), ElementsAre(11));
  EXPECT_THAT(Flags(&job::Record::recurring), ElementsAre(false, false, true));
  EXPECT_EQ(Records().at(2).executions(), 128);
  EXPECT_EQ(Records().at(2).served_ns(), 0);
}

TEST_F(PreloadSizes, ComeBackAlsoIfEachExecutionHasANewPlan) {
  Step("pass=wgrad batch=9 repeat=45");
  EXPECT_THAT(Flags(&job::Record::recurring), ElementsAre(true));
  EXPECT_EQ(daemon_.status().counters().misses(), 1);
}

TEST_F(PreloadSizes, AreLoggedAsCapturedIfAServedKernelIs) {
  machine_.Set("TUNERD_ON_MISS", "skip");
  Job({"pass=wgrad capture", "pass=wgrad batch=9", "pass=fwd capture"});
  EXPECT_THAT(Flags(&job::Record::captured), ElementsAre(true, false, false));
}

TEST_F(PreloadSizes, AreNeverSweptInAJobThatSkipsMisses) {
  machine_.Set("TUNERD_ON_MISS", "skip");
  EXPECT_EQ(Step("pass=wgrad batch=10 executions=90")["ran"], Tag(tf32_));
  EXPECT_EQ(daemon_.status().counters().misses(), 0);
}

TEST_F(PreloadSizes, AreAnsweredFromAFrozenExport) {
  Freeze();
  daemon_.Stop();
  Words report = Step("pass=wgrad batch=12 executions=90");
  EXPECT_EQ(report["ran"], Tag(tf32_));
  EXPECT_EQ(report["heuristics"], "0");
  EXPECT_EQ(said_, "");
}

TEST_F(PreloadSizes, FailAStrictJobLikeAnyOtherMiss) {
  Freeze();
  machine_.Set("TUNERD_STRICT", "1");
  auto reports =
      Job({"pass=wgrad", "pass=wgrad benchmark", "pass=wgrad batch=9",
           "pass=fwd benchmark", "pass=fwd top_first", "legacy=v7"});
  EXPECT_EQ(reports[0]["ran"], Tag(tf32_));
  EXPECT_EQ(reports[1]["ran"], Tag(tf32_));
  for (const int step : {2, 3, 4}) EXPECT_EQ(reports[step]["ran"], "");
  EXPECT_EQ(reports[5]["listed"], "failed");
  EXPECT_THAT(reports, Each(Contains(Pair("heuristics", "0"))));
  EXPECT_THAT(said_, HasSubstr("--strict fails graph wgrad f32 nchw input 9x"));
}

TEST_F(PreloadSizes, KeepWithinTheJobsWorkspaceLimitAtTheirOwnSize) {
  const int64_t limit = Step("pass=wgrad").Number("workspace");
  machine_.Set("TUNERD_MAX_WORKSPACE", std::to_string(limit));
  auto reports = Job({"pass=wgrad", "pass=wgrad batch=15"});
  EXPECT_THAT(reports[0]["work"], HasSubstr("copy"));
  EXPECT_EQ(reports[1]["ran"], Tag(plain_));
  EXPECT_LE(reports[1].Number("workspace"), limit);

  machine_.Set("TUNERD_MAX_WORKSPACE", std::to_string(limit - 1));
  Words report = Step("pass=wgrad");
  EXPECT_EQ(report["ran"], Tag(tf32_));
  EXPECT_EQ(report["work"], "plan(xyw),");
}

TEST_F(PreloadSizes, CarryOverForTheLegacyHeuristicButNotForFind) {
  v1::Candidate elsewhere = FakeAlgorithm(1);
  elsewhere.set_workspace_bytes(7);
  Seed(RigProblem(v1::API_LEGACY), {elsewhere});
  Words report = Step("pass=wgrad batch=9 legacy=v7");
  EXPECT_EQ(report["listed"], "1/0/1048576/1,");
  EXPECT_EQ(report["heuristics"], "0");
  Step("pass=wgrad batch=10 legacy=find");
  EXPECT_THAT(daemon_.Opened(), ElementsAre(10));
}

TEST_F(PreloadSizes, HaveTheirExecutionsCountedEvenIfTheJobIsKilled) {
  machine_.Set("TUNERD_ON_MISS", "skip");
  Job({"pass=wgrad executions=3", "pass=wgrad no_tf32 executions=2",
       "pass=wgrad batch=12", "pass=fwd executions=5 killed"});
  const std::vector<job::Record> records = Records();
  ASSERT_EQ(records.size(), 3);
  EXPECT_EQ(records[0].executions(), 5);
  EXPECT_EQ(records[0].rewritten_executions(), 3);
  EXPECT_EQ(records[0].served_ns(), 3 * 50'000 + 2 * 300'000);
  EXPECT_EQ(records[0].heuristic_ns(), 5 * 400'000);
  EXPECT_EQ(records[1].served_ns(), 50'000 * 12 / 8);
  EXPECT_EQ(records[2].outcome(), v1::OUTCOME_MISS);
  EXPECT_EQ(records[2].executions(), 5);
  EXPECT_EQ(records[2].heuristic_ns(), 0);
}

TEST_F(PreloadSizes, APinThatIsSlowerThanTheHeuristicsPickCountsAsALoss) {
  Seed(graph_, {tf32_, plain_}, {},
       "baseline { choice { engine { index: 1 } compute_type: DATA_TYPE_F32 } "
       "timing { time_us: 200 } } measured_at { seconds: 2 }");
  v1::SetPinRequest pin;
  *pin.mutable_problem() = graph_;
  *pin.mutable_choice() = plain_.choice();
  ASSERT_OK(daemon_.connection().SetPin(pin, kPatience));
  Step("pass=wgrad");
  EXPECT_EQ(Records().at(0).served_ns(), 300'000);
  EXPECT_EQ(Records().at(0).heuristic_ns(), 200'000);
}

TEST_F(PreloadSizes, AWorkspaceLimitCanCostTimeButTheJobsOwnSettingCannot) {
  Seed(graph_, {tf32_, plain_}, {},
       "baseline { choice { engine { index: 1 } compute_type: DATA_TYPE_F32 } "
       "workspace_bytes: 8589934592 timing { time_us: 150 } } "
       "measured_at { seconds: 2 }");
  Step("pass=wgrad no_tf32");
  machine_.Set("TUNERD_MAX_WORKSPACE", "4GiB");
  Step("pass=wgrad no_tf32");
  const std::vector<job::Record> records = Records();
  ASSERT_EQ(records.size(), 2);
  EXPECT_EQ(records[0].heuristic_ns(), 300'000);
  EXPECT_EQ(records[1].served_ns(), 300'000);
  EXPECT_EQ(records[1].heuristic_ns(), 150'000);
}

}  // namespace
}  // namespace tunerd
