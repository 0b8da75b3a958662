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

TEST_F(RunJob, NamesTheJobsCudnnAndGpuIfTheyAreNotTheDefaults) {
  auto record = Parse<job::Record>(absl::StrCat(
      kQuick, " gpu_uuid: 'GPU-other' cudnn { dir: '/other/lib' }"));
  *record.mutable_problem() = SampleProblem();
  JobLog(machine_ / "log").Append(record);
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              EndsWith(" deep --cudnn /other/lib --device GPU-other\n"));
}

}  // namespace
}  // namespace tunerd
