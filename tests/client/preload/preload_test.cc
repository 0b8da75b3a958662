#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/job/job_log.h"
#include "conv/choice.h"
#include "conv/names.h"
#include "host/files.h"
#include "host/paths.h"
#include "tests/client/preload/fixture.h"

namespace tunerd {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;
using ::testing::SizeIs;
using ::testing::StartsWith;

class PreloadGraph : public Preload {
 protected:
  const v1::Candidate racy_ = RealEngine(kNondeterministicNotes, false);
  const v1::Candidate tf32_ = RealEngine(kTf32Notes, true);
  const v1::Candidate plain_ = RealEngine(kPlainNotes, true);
};

TEST_F(PreloadGraph, ServesEachSettingItsBestWithoutAskingCudnn) {
  Seed(graph_, {tf32_, racy_, plain_});
  auto reports = Job({"pass=wgrad", "pass=wgrad no_tf32 thread",
                      "pass=wgrad no_tf32 deterministic top_first"});
  EXPECT_EQ(reports[0]["listed"],
            Tag(tf32_) + "," + Tag(racy_) + "," + Tag(plain_) + ",");
  EXPECT_EQ(reports[0]["ran"], Tag(tf32_));
  EXPECT_EQ(reports[1]["ran"], Tag(racy_));
  EXPECT_EQ(reports[2]["ran"], Tag(plain_));
  EXPECT_THAT(reports, Each(Contains(Pair("heuristics", "0"))));
  EXPECT_EQ(daemon_.status().counters().hits(), 1);
  EXPECT_EQ(said_, "");
}

TEST_F(PreloadGraph, ServesAFrozenExportAloneAndLogsItsMisses) {
  // An export holds only what was timed and verified.
  Seed(graph_, {Timed(tf32_, 9), Timed(plain_, 9)}, {},
       "measured_at { seconds: 1 }");
  Freeze();
  Seed(graph_, {racy_});
  machine_.Set("TUNERD_LOG", "1");
  auto reports = Job({"pass=wgrad", "pass=wgrad no_tf32", "pass=fwd"});
  EXPECT_EQ(reports[0]["ran"], Tag(tf32_));
  EXPECT_EQ(reports[1]["ran"], Tag(plain_));
  EXPECT_NE(reports[2]["ran"], "");
  EXPECT_THAT(said_, HasSubstr("not in the file"));
  EXPECT_EQ(daemon_.status().counters().hits(), 0);
  EXPECT_EQ(daemon_.status().counters().misses(), 0);

  daemon_.Stop();
  EXPECT_EQ(Step("pass=wgrad")["ran"], Tag(tf32_)) << said_;
}

TEST_F(PreloadGraph, WorksWhenLoadedByHandOrByARelativePath) {
  Seed(graph_, {plain_});
  directory_ = BuildPath("");
  preload_ = "lib/libtunerd_preload.so";
  EXPECT_EQ(Step("pass=wgrad chdir")["ran"], Tag(plain_)) << said_;
  preload_ = "";
  python_.insert(python_.end(), {"--enable", shim_});
  EXPECT_EQ(Step("pass=wgrad")["ran"], Tag(plain_)) << said_;
}

TEST_F(PreloadGraph, GivesABenchmarkOnlyOneMoreEngineAndNoneIfItHasTwo) {
  const v1::Candidate lean = RealEngine(kPlainNotes, false);
  ASSERT_NE(KernelNumber(lean.choice()), KernelNumber(plain_.choice()));
  Seed(graph_, {tf32_, plain_, lean});
  Words report = Step("pass=wgrad benchmark");
  EXPECT_EQ(report["ran"], Tag(tf32_));
  EXPECT_EQ(report["fallback"], "");
  EXPECT_EQ(report["heuristics"], "0");

  Seed(graph_, {lean, plain_});
  report = Step("pass=wgrad benchmark");
  EXPECT_EQ(report["listed"], Tag(lean) + ",");
  EXPECT_EQ(report["fallback"], Tag(plain_) + ",");
  EXPECT_EQ(report["heuristics"], "0");

  Seed(graph_, {plain_});
  EXPECT_EQ(std::ranges::count(Step("pass=wgrad benchmark")["fallback"], ','),
            1);
}

TEST_F(PreloadGraph, LeavesAnotherEngineToAFrameworkThatRefusesTheServedOne) {
  const std::string number = std::to_string(KernelNumber(plain_.choice()));
  const std::string refusing = "pass=wgrad refuse=" + number;
  Seed(graph_, {plain_});
  for (Words& report :
       Job({refusing, refusing + " top_first", refusing + " benchmark",
            refusing + " benchmark deterministic no_tf32"})) {
    EXPECT_THAT(report["ran"], StartsWith("eng"));
    EXPECT_THAT(report["ran"] + "_", Not(StartsWith("eng" + number + "_")));
  }
}

TEST_F(PreloadGraph, AnswersEachStageOfAQueryInThreeStages) {
  Seed(graph_, {tf32_, plain_});
  const auto refuse = [](const v1::Candidate& kernel) {
    return " refuse=" + std::to_string(KernelNumber(kernel.choice()));
  };
  const std::string last_stage =
      "pass=wgrad top_first no_tf32" + refuse(plain_);
  auto reports = Job({"pass=wgrad top_first",
                      "pass=wgrad top_first" + refuse(tf32_), last_stage});
  EXPECT_EQ(reports[0]["listed"], Tag(tf32_) + ",");
  EXPECT_EQ(reports[1]["ran"], Tag(plain_));
  EXPECT_EQ(reports[1]["heuristics"], "0");
  EXPECT_NE(reports[2]["ran"], "");
  EXPECT_EQ(reports[2]["ran"], Unaided(last_stage)["ran"]);
  EXPECT_EQ(daemon_.status().counters().hits(), 1);
}

TEST_F(PreloadGraph, GivesABenchmarkCudnnsListsUnlessItsOwnIsSureToRun) {
  Words own = Unaided("pass=wgrad benchmark");
  const std::string all = own["listed"] + own["fallback"];
  Seed(graph_, {tf32_, plain_});
  EXPECT_EQ(Step("pass=wgrad benchmark free=1000")["fallback"], all);
  Seed(graph_, {tf32_, racy_});
  EXPECT_EQ(Step("pass=wgrad benchmark")["fallback"], all);
}

TEST_F(PreloadGraph, GivesAJobThatIsOutOfMemoryTheKernelItWouldHaveHad) {
  Seed(graph_, {tf32_, plain_});
  const std::string own = Unaided("pass=wgrad memory=0")["ran"];
  ASSERT_NE(own, "");
  EXPECT_EQ(Step("pass=wgrad memory=0")["ran"], own);
  EXPECT_EQ(Step("pass=wgrad memory=0 top_first")["ran"], own);
}

TEST_F(PreloadGraph, LeavesOutWhatTheCallersGraphRefuses) {
  v1::Candidate absent = tf32_;
  absent.mutable_choice()->mutable_engine()->set_index(9999);
  Seed(graph_, {absent, plain_});
  EXPECT_EQ(Step("pass=wgrad")["listed"], Tag(plain_) + ",");
  v1::Candidate slow = plain_;
  slow.mutable_timing()->set_time_us(900);
  Seed(graph_, {absent, slow}, {}, "baseline { timing { time_us: 10 } }");
  EXPECT_EQ(Step("pass=wgrad")["listed"], Unaided("pass=wgrad")["listed"]);
}

TEST_F(PreloadGraph, LeavesOutAnEngineWhoseWorkspaceIsNotWhatWasStored) {
  v1::Candidate changed = tf32_;
  changed.set_workspace_bytes(tf32_.workspace_bytes() + 1);
  Seed(graph_, {changed, plain_});
  EXPECT_EQ(Step("pass=wgrad")["listed"], Tag(plain_) + ",");
}

TEST_F(Preload, ServesAnEngineWhoseWorkspaceDependsOnAStrideThatIsNotInTheKey) {
  // On the swept graph, where x is channels first, this engine needs none.
  const auto engine = Parse<v1::Candidate>(
      "choice { engine { index: 20 } compute_type: DATA_TYPE_F32 }");
  Seed(CanonicalProblem("api: API_GRAPH pass: PASS_WGRAD dtype: DATA_TYPE_F32 "
                        "x { dims: [8, 1, 28, 28] } w { dims: [64, 1, 3, 3] }"),
       {engine});
  Words report = Step("pass=wgrad channels=1");
  EXPECT_EQ(report["heuristics"], "0");
  EXPECT_THAT(report["ran"], StartsWith("eng20"));
  EXPECT_GT(report.Number("workspace"), 0);
}

TEST_F(PreloadGraph, LeavesOutAnEngineThatConvertsItsInputsDown) {
  v1::Candidate converting = tf32_;
  converting.mutable_notes()->set_down_converts(true);
  Seed(graph_, {converting, plain_});
  EXPECT_EQ(Step("pass=wgrad")["listed"], Tag(plain_) + ",");
}

TEST_F(PreloadGraph, BuildsAPlanOnlyForTheHeadOfTheList) {
  Seed(graph_, {tf32_, racy_, plain_});
  EXPECT_EQ(Step("pass=wgrad")["built"], "2");  // One is the framework's own.
}

TEST_F(PreloadGraph, PassesThroughWhereTheHeuristicWentUntimed) {
  machine_.Set("TUNERD_ON_MISS", "skip");
  Seed(graph_, {plain_}, {}, "provisional: PROVISIONAL_MEMORY");
  EXPECT_EQ(Step("pass=wgrad")["listed"], Unaided("pass=wgrad")["listed"]);
}

TEST_F(PreloadGraph, LoadsAStoredPlanWhereTheIdsMatchAndItLoads) {
  v1::Candidate compiled = plain_;
  v1::Plan stored = Compile(compiled);
  Seed(graph_, {compiled}, {stored});
  auto reports =
      Job({"pass=wgrad", "pass=wgrad benchmark", "pass=wgrad uids=9"});
  EXPECT_THAT(reports, Each(Contains(Pair("ran", Tag(compiled)))));
  EXPECT_EQ(reports[0]["loaded"], "2");  // The first is tried beforehand.
  EXPECT_EQ(reports[1]["loaded"], "1");
  EXPECT_EQ(reports[2]["loaded"], "0");

  stored.set_json("{}");
  Seed(graph_, {compiled}, {stored});
  EXPECT_EQ(Step("pass=wgrad")["ran"], Tag(compiled));
}

TEST_F(PreloadGraph, HasCudnnAnswerOtherQuestionsAboutTheHeuristics) {
  Seed(graph_, {plain_});
  Words report = Step("pass=wgrad inspect");
  EXPECT_EQ(report["mode"], "0");
  EXPECT_EQ(report["ran"], Tag(plain_));
}

TEST_F(PreloadGraph, DoesNotGrowWithTheNumberOfSteps) {
  v1::Candidate compiled = plain_;
  const v1::Plan stored = Compile(compiled);
  Seed(graph_, {compiled}, {stored});
  const auto reports =
      Job(std::vector<std::string>(5, "pass=wgrad repeat=100"));
  // gRPC's threads allocate now and then; a leak would show in every round.
  std::vector<int64_t> growth;
  for (size_t i = 1; i < reports.size(); ++i) {
    growth.push_back(reports[i].Number("heap") - reports[i - 1].Number("heap"));
  }
  EXPECT_THAT(growth, Contains(testing::Lt(100 * 24)));
}

TEST_F(PreloadGraph, GivesAForkedChildCudnnsList) {
  Seed(graph_, {plain_});
  auto reports = Job({"idle fork", "pass=wgrad fork", "pass=wgrad",
                      "pass=wgrad fork", "pass=wgrad"});
  EXPECT_EQ(reports[1]["ran"], Tag(plain_));  // Its parent had not yet asked.
  EXPECT_EQ(reports[3]["heuristics"], "1");
  EXPECT_EQ(reports[4]["ran"], Tag(plain_));
}

TEST_F(Preload, LeavesAloneWhatItDoesNotUnderstand) {
  StartDaemon();
  const auto reports = Job({"odd=fused", "odd=beta", "odd=tensor", "odd=handle",
                            "odd=heuristics", "idle"});
  EXPECT_THAT(reports, Each(Contains(Pair("client_loaded", "0"))));
  EXPECT_THAT(std::vector(reports.begin(), reports.end() - 1),
              Each(Contains(Pair("heuristics", Not("0")))));
}

TEST_F(Preload, SweepsEachPassUnderTheKeyOfAProblemList) {
  StartDaemon();
  machine_.Set("TUNERD_JOB_DIR", machine_.MakeFolder("job"));
  machine_.Set("TUNERD_LOG", "1");
  const auto reports = Job({"pass=fwd", "pass=dgrad thread",
                            "pass=wgrad thread", "pass=fwd alignment=4"});
  EXPECT_THAT(reports, Each(Contains(Pair("synchronizations", "1"))));
  EXPECT_THAT(said_, HasSubstr("graph dgrad f32 nchw input 8x64x28x28"));
  EXPECT_THAT(said_, HasSubstr(": swept eng"));

  ASSERT_OK_AND_ASSIGN(const auto records, ReadJobLog(machine_ / "job"));
  ASSERT_THAT(records, SizeIs(4));
  for (const int pass : {v1::PASS_FWD, v1::PASS_DGRAD, v1::PASS_WGRAD}) {
    EXPECT_THAT(
        records[pass - 1].problem(),
        EqualsProto(RigProblem(v1::API_GRAPH, absl::StrCat("pass: ", pass))));
  }
  EXPECT_EQ(records[3].problem().w().alignment(), 4);
  EXPECT_EQ(records[0].gpu_uuid(), kFakeUuid);
  EXPECT_EQ(records[0].cudnn().dir(),
            Canonical(BuildPath("tests/client/fake")));
}

TEST_F(Preload, NeverWaitsInACaptureButDoesAfterIt) {
  StartDaemon();
  auto reports = Job({"batch=1 capture", "batch=1"});
  EXPECT_EQ(reports[0]["synchronizations"], "0");
  EXPECT_EQ(reports[0]["heuristics"], "1");
  EXPECT_EQ(daemon_.Opened(), std::vector({1}));
}

TEST_F(Preload, LoadsNothingAndWarnsOnceInAJobWithoutADaemon) {
  StartDaemon();
  daemon_.Stop(SIGKILL);  // Its socket stays behind.
  machine_.Set("TUNERD_JOB_DIR", machine_.MakeFolder("job"));
  const Words unaided = Unaided("pass=fwd");
  auto reports = Job({"pass=fwd", "legacy=v7"});
  EXPECT_EQ(said_,
            "tunerd: no daemon is running; going on with cuDNN's heuristic\n");
  EXPECT_EQ(reports[0]["listed"], unaided.at("listed"));
  EXPECT_EQ(reports[1]["client_loaded"], "0");
  EXPECT_EQ(reports[1]["threads"], unaided.at("threads"));
  Step("pass=fwd");
  EXPECT_EQ(said_, "");
}

TEST_F(Preload, DoesNothingWhenDisabled) {
  StartDaemon();
  machine_.Set("TUNERD_DISABLE", "1");
  EXPECT_EQ(Step("pass=fwd")["client_loaded"], "0");
  EXPECT_EQ(said_, "");
}

TEST_F(Preload, FindsTheUsersDaemonWhereverHostPutsIt) {
  machine_.Set("TUNERD_ON_MISS", "skip");
  for (const auto& [name, value] : {std::pair("SLURM_JOB_ID", ""),
                                    {"SLURM_JOB_ID", "42"},
                                    {"XDG_RUNTIME_DIR", ""}}) {
    machine_.Set(name, value);
    DaemonProcess own;
    ASSERT_OK(
        own.Start({"--user", "--device", kFakeUuid, "--worker", Stage::Worker(),
                   "--cudnn-dir", own.InstallCudnn(kFakeCudnnVersion),
                   "--socket", UserSocket(kFakeUuid).value()}));
    Step("legacy=v7");
    EXPECT_EQ(own.status().counters().misses(), 1) << own.socket() << said_;
  }
}

TEST_F(Preload, GoesOnWithoutItsSecondLibrary) {
  StartDaemon();
  preload_ = machine_ / "libtunerd_preload.so";
  std::filesystem::copy_file(shim_, preload_);
  EXPECT_NE(Step("pass=fwd")["ran"], "");
  EXPECT_THAT(said_, HasSubstr(machine_ / "libtunerd_client.so.0"));
}

class PreloadLegacy : public Preload {
 protected:
  void SeedAlgorithms(const std::vector<v1::Candidate>& ranking,
                      const std::string& more = "pass: PASS_FWD") {
    Seed(RigProblem(v1::API_LEGACY, more), ranking);
  }

  // As the fake framework lists them.
  const std::string racy_ = "2/0/5368709120/0,";
  const std::string fast_ = "1/0/1048576/1,";
  const std::string fma_ = "1/3/524288/1,";
  const std::string lean_ = "0/3/0/1,";
  const std::vector<v1::Candidate> all_ = {
      FakeAlgorithm(2), FakeAlgorithm(1), FakeAlgorithm(1, v1::MATH_TYPE_FMA),
      FakeAlgorithm(0, v1::MATH_TYPE_FMA), FakeAlgorithm(0)};
};

TEST_F(PreloadLegacy, AnswersEveryCallOfEveryPass) {
  std::vector<std::string> steps;
  for (const v1::Pass pass : {v1::PASS_FWD, v1::PASS_DGRAD, v1::PASS_WGRAD}) {
    SeedAlgorithms(all_, absl::StrCat("pass: ", pass));
    for (const char* call : {"v7", "find", "findex"}) {
      steps.push_back(absl::StrCat("pass=", Name(pass), " legacy=", call));
    }
  }
  const auto reports = Job(steps);
  EXPECT_THAT(reports,
              Each(Contains(Pair("listed", racy_ + fast_ + fma_ + lean_))));
  EXPECT_THAT(reports, Each(Contains(Pair("heuristics", "0"))));
  EXPECT_EQ(daemon_.status().counters().hits(), 3);
}

TEST_F(PreloadLegacy, KeepsWithinTheWorkspaceAndTheMathType) {
  SeedAlgorithms(all_);
  auto reports = Job({"legacy=findex memory=600000", "legacy=find free=2000000",
                      "legacy=v7 math=3", "legacy=v7 math=2"});
  EXPECT_EQ(reports[0]["listed"], fma_ + lean_);
  EXPECT_EQ(reports[1]["listed"], fast_ + fma_ + lean_);
  EXPECT_EQ(reports[2]["listed"], fma_ + lean_);
  EXPECT_EQ(reports[3]["heuristics"], "1");
}

TEST_F(PreloadLegacy, GivesNoTensorOpsToAnF16DescriptorWithoutThem) {
  v1::Candidate tensor_op = FakeAlgorithm(1, v1::MATH_TYPE_TENSOR_OP);
  tensor_op.mutable_notes()->set_tf32(false);
  SeedAlgorithms({tensor_op, FakeAlgorithm(0, v1::MATH_TYPE_FMA)},
                 "pass: PASS_FWD dtype: DATA_TYPE_F16");
  auto reports = Job({"legacy=v7 half math=1", "legacy=v7 half math=0"});
  EXPECT_THAT(reports[0]["listed"], StartsWith("1/1/"));
  EXPECT_EQ(reports[1]["heuristics"], "1");
}

TEST_F(PreloadLegacy, AlwaysHasADeterministicResultOrLeavesTheCallToCudnn) {
  v1::Candidate racy_too = FakeAlgorithm(1);
  racy_too.mutable_notes()->set_nondeterministic(true);
  SeedAlgorithms(
      {FakeAlgorithm(2), racy_too, FakeAlgorithm(0, v1::MATH_TYPE_FMA)});
  EXPECT_EQ(Step("legacy=v7 most=2")["listed"], racy_ + lean_);
  SeedAlgorithms({FakeAlgorithm(2), racy_too});
  EXPECT_EQ(Step("legacy=v7")["heuristics"], "1");
}

TEST_F(PreloadLegacy, AsksOnceThoughCudnnCallsItAgainAndHeedsAlignment) {
  machine_.Set("TUNERD_ON_MISS", "skip");
  SeedAlgorithms(all_);
  EXPECT_EQ(Step("legacy=findex offset=4")["heuristics"], "1");
  EXPECT_EQ(daemon_.status().counters().misses(), 1);
  EXPECT_EQ(daemon_.status().counters().hits(), 0);
}

// The lines that a tool prints about a library.
std::vector<std::string> LinesOf(std::vector<std::string> command,
                                 const std::string& library) {
  command.push_back(BuildPath("lib/" + library));
  return absl::StrSplit(RunAndCapture({.argv = command}, kPatience).value().out,
                        '\n', absl::SkipEmpty());
}

TEST(Libraries, ExportOnlyTheirOwnNames) {
  const std::vector<std::string> nm = {"nm", "-DCj", "--defined-only"};
  std::vector<std::string> shim = LinesOf(nm, "libtunerd_preload.so");
  std::erase(shim, "libcudnn.so.9");  // Some linkers list the version.
  EXPECT_EQ(std::erase(shim, "dlsym"), 1);
  EXPECT_THAT(shim, SizeIs(15));
  EXPECT_THAT(shim, Each(testing::MatchesRegex("cudnn.*@@libcudnn.so.9")));
  std::vector<std::string> client = LinesOf(nm, "libtunerd_client.so");
  EXPECT_EQ(std::erase(client, "tunerd_preload_agent"), 1);
  EXPECT_THAT(client, Each(StartsWith("tunerd::client::")));
}

TEST(Libraries, LeaveTheShimWithTheCLibraryAlone) {
  std::vector<std::string> needed = LinesOf({"ldd"}, "libtunerd_preload.so");
  if (std::erase_if(needed, [](const std::string& line) {
        return absl::StrContains(line, "san.so");
      }) > 0) {
    GTEST_SKIP() << "a sanitizer brings libraries of its own";
  }
  EXPECT_THAT(needed, Not(IsEmpty()));
  EXPECT_THAT(needed,
              Each(testing::ContainsRegex("libc.so|ld-linux|linux-vdso")));
}

}  // namespace
}  // namespace tunerd
