#include <algorithm>

#include "absl/strings/str_cat.h"
#include "conv/choice.h"
#include "tests/client/preload/fixture.h"

namespace tunerd {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Pair;

// What a weight gradient enqueues; see fake/torch_memory.h.
constexpr char kRewrittenWork[] = "copy(x),copy(y),plan(),copy(w),";
constexpr char kPlainWork[] = "plan(xyw),";

class PreloadRewrites : public Preload {
 protected:
  // Each needs less workspace than a rewrite.
  const v1::Candidate racy_ =
      Timed(RealEngine(kNondeterministicNotes, false), 200);
  const v1::Candidate tf32_ = Timed(RealEngine(kTf32Notes, true), 100);
  const v1::Candidate plain_ = Timed(RealEngine(kPlainNotes, true), 300);
  const v1::Candidate fast_ = RealRewrite(kTf32Notes, 50);
  const v1::Candidate exact_ = RealRewrite(kPlainNotes, 150);
};

TEST_F(PreloadRewrites, RunBehindTheBestEngineInTheWorkspaceThatItReports) {
  SeedRewrites(graph_, {tf32_, plain_}, {fast_});
  machine_.Set("TUNERD_LOG", "1");
  auto reports =
      Job({"pass=wgrad", "pass=wgrad top_first plan_handle",
           "pass=wgrad uids=9", "pass=wgrad capture", "pass=wgrad benchmark"});
  EXPECT_EQ(reports[0]["listed"],
            Tag(tf32_) + "," + Tag(tf32_) + "," + Tag(plain_) + ",");
  EXPECT_EQ(reports[0].Number("workspace"),
            std::max(fast_.workspace_bytes(), tf32_.workspace_bytes()));
  EXPECT_THAT(reports, Each(Contains(Pair("work", kRewrittenWork)))) << said_;
  EXPECT_THAT(reports, Each(Contains(Pair("synchronizations", "0"))));
  EXPECT_THAT(said_, HasSubstr(": cache " + Tag(fast_)));
}

TEST_F(PreloadRewrites, KeepThePromisesOfTheEngineThatTheFrameworkSees) {
  SeedRewrites(graph_, {tf32_, racy_, plain_}, {fast_});
  EXPECT_EQ(Step("pass=wgrad no_tf32")["work"], kPlainWork);

  SeedRewrites(graph_, {tf32_, racy_, plain_}, {fast_, exact_});
  for (Words& report :
       Job({"pass=wgrad no_tf32", "pass=wgrad no_tf32 deterministic"})) {
    EXPECT_EQ(report["work"], kRewrittenWork);
    EXPECT_EQ(report.Number("workspace"), exact_.workspace_bytes());
  }

  v1::Candidate unsteady = exact_;
  unsteady.mutable_notes()->set_nondeterministic(true);
  SeedRewrites(graph_, {racy_, plain_}, {unsteady});
  auto reports = Job({"pass=wgrad", "pass=wgrad deterministic"});
  EXPECT_EQ(reports[0]["work"], kRewrittenWork);
  EXPECT_EQ(reports[1]["work"], kPlainWork);
}

TEST_F(PreloadRewrites, TakeASlowerCarrierOnlyIfTheyBuild) {
  SeedRewrites(graph_, {plain_, Timed(tf32_, 900)}, {fast_});
  auto reports =
      Job({"pass=wgrad", "pass=wgrad no_tf32", "pass=wgrad no_kernels"});
  EXPECT_EQ(reports[0]["ran"], Tag(tf32_));
  EXPECT_EQ(reports[0]["work"], kRewrittenWork);
  EXPECT_EQ(reports[1]["ran"], Tag(plain_));
  EXPECT_EQ(reports[1]["work"], kPlainWork);
  EXPECT_EQ(reports[2]["listed"], Tag(plain_) + ",");
}

TEST_F(PreloadRewrites, LeaveThePlainKernelToAJobThatLacksTheirWorkspace) {
  SeedRewrites(graph_, {racy_, plain_}, {exact_});
  for (Words& report :
       Job({"pass=wgrad memory=0", "pass=wgrad memory=0 top_first",
            "pass=wgrad memory=0 benchmark", "pass=wgrad memory=0 blind"})) {
    EXPECT_EQ(report["ran"], Tag(racy_));
    EXPECT_EQ(report["work"], kPlainWork);
  }
}

TEST_F(PreloadRewrites, LeaveThePlainKernelWhateverFails) {
  machine_.Set("TUNERD_LOG", "1");
  const auto expect_plain = [this](const v1::Candidate& rewrite,
                                   const std::string& step, const char* cause) {
    SeedRewrites(graph_, {tf32_, plain_}, {rewrite});
    Words report = Step("pass=wgrad executions=2 " + step);
    EXPECT_EQ(report["ran"], Tag(tf32_));
    EXPECT_EQ(report["work"], kPlainWork);
    EXPECT_THAT(said_, HasSubstr("runs in place of the rewrite"));
    EXPECT_THAT(said_, HasSubstr(cause));
  };
  expect_plain(fast_, "no_kernels", "cannot be loaded");
  expect_plain(fast_, "no_launches", "launching");
  expect_plain(fast_, "offset=4", "aligned");
  expect_plain(fast_, "odd=pack", "variant pack");
  v1::Candidate bad = fast_;
  bad.set_workspace_bytes(fast_.workspace_bytes() + 1);
  expect_plain(bad, "", "another workspace size");
  bad = fast_;
  MutableEngineOf(*bad.mutable_choice()).set_index(9999);
  expect_plain(bad, "", "the engine");
}

TEST_F(PreloadRewrites, AreNotTriedAgainAfterAFailedExecution) {
  SeedRewrites(graph_, {tf32_, plain_}, {fast_});
  auto reports = Job({"pass=wgrad keep", "kept no_launches", "kept"});
  EXPECT_EQ(reports[0]["work"], kRewrittenWork);
  EXPECT_EQ(reports[1]["work"], kPlainWork);
  EXPECT_EQ(reports[2]["work"], kPlainWork);
}

TEST_F(PreloadRewrites, RunOnAnyThreadHandleAndStreamAndInAForkedChild) {
  SeedRewrites(graph_, {tf32_, plain_}, {fast_});
  EXPECT_THAT(Job({"pass=wgrad keep", "kept", "kept thread", "kept fork",
                   "pass=wgrad threads=4 repeat=5"}),
              Each(Contains(Pair("work", kRewrittenWork))));
}

TEST_F(PreloadRewrites, EndWithTheirPlanThoughItsAddressIsUsedAgain) {
  machine_.Set("TUNERD_ON_MISS", "skip");
  SeedRewrites(graph_, {tf32_, plain_}, {fast_});
  std::vector<std::string> steps;
  for (int round = 0; round < 5; ++round) {
    steps.insert(steps.end(), {"pass=wgrad repeat=40", "pass=fwd"});
  }
  auto reports = Job(steps);
  std::vector<int64_t> growth;
  for (size_t i = 2; i < reports.size(); i += 2) {
    EXPECT_EQ(reports[i]["work"], kRewrittenWork);
    EXPECT_EQ(reports[i + 1]["work"], kPlainWork);
    growth.push_back(reports[i].Number("heap") - reports[i - 2].Number("heap"));
  }
  // gRPC's threads allocate now and then; a leak would show in every round.
  EXPECT_THAT(growth, Contains(testing::Lt(40 * 200)));
}

TEST_F(PreloadRewrites, ComeFromAFrozenExportToo) {
  SeedRewrites(graph_, {tf32_, plain_}, {fast_}, "measured_at { seconds: 1 }");
  Freeze();
  daemon_.Stop();
  EXPECT_EQ(Step("pass=wgrad")["work"], kRewrittenWork) << said_;
  machine_.Set("TUNERD_NO_REWRITES", "1");
  EXPECT_EQ(Step("pass=wgrad")["work"], kPlainWork) << said_;
}

TEST_F(PreloadRewrites, AreNotServedIfTurnedOffOrNoFaster) {
  const std::string plain_list = Tag(tf32_) + "," + Tag(plain_) + ",";
  SeedRewrites(graph_, {tf32_, plain_}, {Timed(fast_, 99)});
  EXPECT_EQ(Step("pass=wgrad")["listed"], plain_list);
  SeedRewrites(graph_, {tf32_, plain_}, {fast_});
  machine_.Set("TUNERD_NO_REWRITES", "1");
  Words report = Step("pass=wgrad");
  EXPECT_EQ(report["listed"], plain_list);
  EXPECT_EQ(report["work"], kPlainWork);
}

}  // namespace
}  // namespace tunerd
