#include "tests/client/ctl/run/fixture.h"

namespace tunerd {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

constexpr char kQuick[] = "outcome: OUTCOME_SWEPT effort: EFFORT_QUICK";

TEST_F(RunJob, PrintsACommandThatTunesWhatIsQuickOrOfAnotherCudnn) {
  machine_.Set("XDG_CACHE_HOME", machine_ / "it's a cache");
  Decide(1, kQuick);
  Decide(2, "outcome: OUTCOME_MISS miss_reason: MISS_REASON_OTHER_CUDNN");
  Decide(3, "outcome: OUTCOME_HIT effort: EFFORT_DEEP");
  const std::string said = Expect(0, {"run", "--", job_}).err;
  ASSERT_THAT(said, AllOf(HasSubstr("tune 2 cases"), HasSubstr("run: ")));

  EXPECT_THAT(Expect(0, {"run", "--", job_}).err, Not(HasSubstr("run: ")));

  const ProcessSpec shell = {
      .argv = {"sh", "-c", said.substr(said.find("run: ") + 5)}};
  ASSERT_OK_AND_ASSIGN(const ProcessOutput tuned,
                       RunAndCapture(shell, kPatience));
  EXPECT_TRUE(tuned.exit.ok()) << tuned.err;
  EXPECT_THAT(Field("effort", 0, {"dump"}), ElementsAre("deep", "deep"));
}

TEST_F(RunJob, AdvisesOnceForAModelWhateverItsSizes) {
  Decide(1, kQuick);
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err, HasSubstr("deeply"));
  Decide(2, kQuick);
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err, Not(HasSubstr("deeply")));
  Decide(2, kQuick, v1::PASS_WGRAD);
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err, HasSubstr("3 cases deeply"));
}

TEST_F(RunJob, StillAdvisesAPersonAfterAScriptsRun) {
  Decide(1, kQuick);
  Expect(0, {"run", "--format", "json", "--", job_});
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err, HasSubstr("deeply"));
}

TEST_F(RunJob, LeavesOutOfItsAdviceWhatTuneChoosesByItself) {
  Decide(1, kQuick);
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              EndsWith(".csv --effort deep\n"));
  EXPECT_THAT(Expect(0, {"run", "--format", "json", "--", job_}).err,
              testing::ContainsRegex(" --cudnn .* --device "));
}

TEST_F(RunJob, NamesTheJobsGpuAmongSeveralAndACudnnThatIsNotTheDefault) {
  machine_.Set("MOCK_NVML_GPUS", "GPU-a,GPU-b");
  machine_.Set("CUDA_VISIBLE_DEVICES", "GPU-b");
  auto record = Parse<job::Record>(
      absl::StrCat(kQuick, " gpu_uuid: 'GPU-b' cudnn { dir: '/other/lib' }"));
  *record.mutable_problem() = SampleProblem();
  JobLog(machine_ / "log").Append(record);
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              EndsWith(" deep --cudnn /other/lib --device GPU-b\n"));
}

TEST_F(RunJob, KeepsItsAdviceForARunThatDoesNotEndInAnError) {
  EXPECT_THAT(Expect(1, {"run", "--", "false"}).err,
              EndsWith("asked about no convolution\n"));
  Decide(1, kQuick);
  EXPECT_THAT(Expect(1, {"run", "--", "sh", "-c", job_ + "; false"}).err,
              Not(HasSubstr("deeply")));
  const std::string stopped =
      "; trap 'exit 1' TERM; kill $PPID; while :; do sleep 0.01; done";
  EXPECT_THAT(Expect(1, {"run", "--", "sh", "-c", job_ + stopped}).err,
              HasSubstr("deeply"));
}

TEST_F(RunJob, SaysOnceThatItMayNotHaveSeenDepthwiseLayers) {
  Decide(1, kQuick);
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err, Not(HasSubstr("depthwise")));
  auto pointwise = Parse<job::Record>(kQuick);
  *pointwise.mutable_problem() = CanonicalProblem(
      "api: API_GRAPH pass: PASS_FWD dtype: DATA_TYPE_F32 "
      "x { dims: [8, 16, 14, 14] } w { dims: [32, 16, 1, 1] }");
  pointwise.mutable_cudnn()->mutable_version()->set_version(91900);
  JobLog(machine_ / "log").Append(pointwise);
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err, HasSubstr("depthwise"));
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err, Not(HasSubstr("depthwise")));
}

}  // namespace
}  // namespace tunerd
