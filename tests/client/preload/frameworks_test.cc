// Frameworks that find cuDNN with dlopen and dlsym.
#include <algorithm>
#include <filesystem>
#include <string>

#include "client/job/job_log.h"
#include "tests/client/preload/fixture.h"

namespace tunerd {
namespace {

class Frameworks : public Preload {
 protected:
  // Later jobs run the fake framework under this library's name.
  void Become(const std::string& file) {
    framework_ = machine_ / file;
    std::filesystem::create_symlink(
        BuildPath("tests/client/fake/libfake_framework.so"), framework_);
  }

  const v1::Candidate tf32_ = Timed(RealEngine(kTf32Notes, true), 100);
  const v1::Candidate plain_ = Timed(RealEngine(kPlainNotes, true), 300);
  const std::string both_ = Tag(tf32_) + "," + Tag(plain_) + ",";
};

TEST_F(Frameworks, AProgramThatUsesDlsymGetsTheServedEngines) {
  Become("libtrainer.so");
  Seed(graph_, {tf32_, plain_});
  EXPECT_NE(Unaided("pass=wgrad")["ran"], Tag(tf32_));
  for (Words& report : Job({"pass=wgrad", "pass=wgrad uids=9 alignment=16",
                            "pass=wgrad threads=4"})) {
    EXPECT_EQ(report["listed"], both_) << said_;
    EXPECT_EQ(report["ran"], Tag(tf32_));
    EXPECT_EQ(report["heuristics"], "0");
  }
}

TEST_F(Frameworks, GetCudnnsOwnListWithoutADaemon) {
  Become("libtrainer.so");
  EXPECT_EQ(Step("pass=wgrad")["listed"], Unaided("pass=wgrad")["listed"]);
}

TEST_F(Frameworks, XlaRebuildsTheServedEngineOfEachSetting) {
  Become("xla_cuda_plugin.so");
  Seed(graph_, {tf32_, plain_});
  auto reports = Job({"pass=wgrad xla", "pass=wgrad xla no_tf32"});
  EXPECT_EQ(reports[0]["ran"], Tag(tf32_)) << said_;
  EXPECT_EQ(reports[0]["heuristics"], "0");
  EXPECT_EQ(reports[1]["ran"], Tag(plain_));
}

TEST_F(Frameworks, TheJobsLogSaysThatXlasExecutionsCannotBeCounted) {
  Become("xla_cuda_plugin.so");
  Seed(graph_, {tf32_, plain_});
  machine_.Set("TUNERD_JOB_DIR", machine_.MakeFolder("job"));
  Step("pass=wgrad xla");
  ASSERT_OK_AND_ASSIGN(const auto records, ReadJobLog(machine_ / "job"));
  ASSERT_FALSE(records.empty());
  EXPECT_TRUE(records[0].rebuilds_plans());
}

TEST_F(Frameworks, XlaNeverWaitsButLogsWhatLacksADeepSweep) {
  Become("xla_cuda_plugin.so");
  StartDaemon();
  machine_.Set("TUNERD_JOB_DIR", machine_.MakeFolder("job"));
  const auto deferred = [this] {
    Words report = Step("pass=wgrad xla");
    EXPECT_EQ(report["synchronizations"], "0");
    const auto log = ReadJobLog(machine_ / "job").value();
    return log.at(log.size() - 1).sweep_deferred();
  };
  const auto tune = [this](v1::Effort effort) {
    v1::TuneRequest request;
    *request.add_problems() = graph_;
    request.set_effort(effort);
    EXPECT_OK(daemon_.connection().Tune(request, kPatience, [](auto&) {}));
  };
  EXPECT_TRUE(deferred());
  EXPECT_THAT(daemon_.Opened(), testing::IsEmpty());
  machine_.Set("TUNERD_ON_MISS", "skip");
  EXPECT_FALSE(deferred());
  machine_.Set("TUNERD_ON_MISS", "wait");
  tune(v1::EFFORT_QUICK);
  EXPECT_TRUE(deferred());
  tune(v1::EFFORT_DEEP);
  EXPECT_FALSE(deferred());
}

TEST_F(Frameworks, XlasMissesAreSweptInTheBackgroundWithoutALauncher) {
  Become("xla_cuda_plugin.so");
  StartDaemon();
  EXPECT_EQ(Step("pass=wgrad xla")["synchronizations"], "0");
  EXPECT_TRUE(daemon_.AwaitOpened(1));
}

TEST_F(Frameworks, ThoseThatMayRebuildPlansGetNoPartOfARewrite) {
  // The rewrite's carrier would be the slower engine, with a larger workspace.
  SeedRewrites(graph_, {plain_, Timed(tf32_, 900)},
               {RealRewrite(kTf32Notes, 50)});
  for (const char* file : {"libtensorflow_cc.so.2", "libtrainer.so"}) {
    Become(file);
    Words report = Step("pass=wgrad xla");
    EXPECT_EQ(report["listed"], Tag(plain_) + ",") << file;
    EXPECT_EQ(report["work"], "plan(xyw),");
    EXPECT_EQ(report.Number("compiled_workspace"), plain_.workspace_bytes());
  }
}

TEST_F(Frameworks, OnnxRuntimeGetsRewrites) {
  Become("libonnxruntime_providers_cuda.so");
  const v1::Candidate rewrite = RealRewrite(kTf32Notes, 50);
  SeedRewrites(graph_, {tf32_, plain_}, {rewrite});
  Words report = Step("pass=wgrad uids=9 alignment=16 kernel_cache");
  EXPECT_EQ(report["work"], "copy(x),copy(y),plan(),copy(w),") << said_;
  EXPECT_EQ(report.Number("workspace"),
            std::max(rewrite.workspace_bytes(), tf32_.workspace_bytes()));
}

TEST_F(Frameworks, XlaGetsNeitherAStoredPlanNorANearestSize) {
  machine_.Set("TUNERD_ON_MISS", "skip");
  v1::Candidate compiled = tf32_;
  const v1::Plan plan = Compile(compiled);
  Seed(graph_, {compiled, plain_}, {plan});
  auto linked = Job({"pass=wgrad", "pass=wgrad batch=9"});
  EXPECT_NE(linked[0]["loaded"], "0");
  EXPECT_EQ(linked[1]["heuristics"], "0");

  Become("xla_cuda_plugin.so");
  auto reports = Job({"pass=wgrad xla", "pass=wgrad xla batch=9"});
  EXPECT_EQ(reports[0]["loaded"], "0");
  EXPECT_EQ(reports[0]["ran"], Tag(compiled));
  EXPECT_EQ(reports[1]["listed"], Unaided("pass=wgrad xla batch=9")["listed"]);
}

TEST_F(Frameworks, XlasFusionsKeepCudnnsOwnList) {
  Become("pjrt_c_api_gpu_plugin.so");
  Seed(graph_, {tf32_, plain_});
  EXPECT_EQ(Step("pass=wgrad")["listed"], both_);
  EXPECT_EQ(Step("pass=wgrad uids=9")["listed"],
            Unaided("pass=wgrad uids=9")["listed"]);
}

}  // namespace
}  // namespace tunerd
