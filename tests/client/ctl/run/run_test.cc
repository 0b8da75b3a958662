// Signals and terminals are tested in tests/client/python/test_run.py.
#include <filesystem>

#include "client/job/job_log.h"
#include "client/job/messages.h"
#include "conv/list/problem_list.h"
#include "conv/names.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "host/files.h"
#include "host/paths.h"
#include "tests/client/ctl/run/fixture.h"

namespace tunerd {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

TEST_F(RunJob, PutsThePreloadLibraryLastButBeforeCudnnAndOnce) {
  machine_.Set("LD_PRELOAD", "libm.so.6 " + preload_ + ":libc.so.6");
  EXPECT_EQ(Variable("LD_PRELOAD"), "libm.so.6:libc.so.6:" + preload_);
  const std::string cudnn = machine_ / "lib/libcudnn.so.9";
  std::filesystem::copy_symlink(preload_, cudnn);
  machine_.Set("LD_PRELOAD", "libc.so.6:" + cudnn);
  EXPECT_EQ(Variable("LD_PRELOAD"), "libc.so.6:" + preload_ + ":" + cudnn);
}

TEST_F(RunJob, TakesAFlagBeforeTheEnvironmentAndThatBeforeTheDefault) {
  const Words show = {"--", "printenv", "TUNERD_ON_MISS", "TUNERD_MAX_WAIT",
                      "TUNERD_AUTOSTART"};
  const auto settings = [&](Words words) {
    words.insert(words.end(), show.begin(), show.end());
    return Expect(0, words).out;
  };
  EXPECT_EQ(settings({"run"}), "wait\n60\n1\n");
  machine_.Set("TUNERD_ON_MISS", "skip");
  machine_.Set("TUNERD_MAX_WAIT", "5");
  EXPECT_EQ(settings({"run", "--max-wait", "0"}), "skip\n0\n1\n");
}

TEST_F(RunJob, PassesItsSwitchesOnAsVariables) {
  EXPECT_EQ(Variable("TUNERD_NO_REWRITES"), "");
  EXPECT_EQ(Expect(0, {"run", "--no-rewrites", "--exact-sizes", "--",
                       "printenv", "TUNERD_NO_REWRITES", "TUNERD_EXACT_SIZES"})
                .out,
            "1\n1\n");
}

TEST_F(RunJob, CountsNearestSizesApartAndAdvisesTuningOnlyThoseThatCameBack) {
  Decide(1, "outcome: OUTCOME_HIT effort: EFFORT_DEEP");
  Decide(2, "outcome: OUTCOME_NEAREST effort: EFFORT_QUICK executions: 64");
  Decide(3, "outcome: OUTCOME_NEAREST effort: EFFORT_DEEP recurring: true");
  EXPECT_THAT(
      Expect(0, {"run", "--", job_}).err,
      AllOf(StartsWith("tunerd: 1 hit, 0 sweeps, 0 misses, 2 from nearest "
                       "sizes; 750 ms spent\n"),
            HasSubstr("1 case ")));
}

TEST_F(RunJob, GivesTheJobItsWordsUnchangedAndAFolderThatEndsWithIt) {
  EXPECT_EQ(Expect(0, {"--format", "json", "run", "--", "printf", "%s|",
                       "[a,b]", "", "--", "--help", "tune"})
                .out,
            "[a,b]||--|--help|tune|");
  const std::string folder = Variable("TUNERD_JOB_DIR");
  EXPECT_THAT(folder, StartsWith(*UserRuntimeDir()));
  EXPECT_FALSE(PathExists(folder));
}

TEST_F(RunJob, ConfinesTheJobToTheDaemonThatIsNamed) {
  EXPECT_EQ(Variable("TUNERD_SOCKET"), "");
  EXPECT_EQ(Variable("TUNERD_SOCKET", {"--socket", "s"}), Absolute("s"));
  EXPECT_EQ(Variable("TUNERD_SOCKET", {"--system"}),
            SystemSocket(kScriptedUuid));
  EXPECT_EQ(OwnDaemonsStarted(), 0);
  EXPECT_EQ(Variable("TUNERD_SOCKET", {"--user"}), *UserSocket(kScriptedUuid));
  EXPECT_EQ(OwnDaemonsStarted(), 1);
}

TEST_F(RunJob, RefusesBadUsageBeforeTheJobStarts) {
  for (const Words& flag : {Words{"--on-miss", "later"},
                            {"--max-wait", "-1"},
                            {"--max-wait", "inf"},
                            {"--max-workspace", "lots"},
                            {"--strict", "--exact-sizes"},
                            {"--device", "0"},
                            {"--save-shapes", machine_ / "absent/x.csv"},
                            {"--save-shapes", machine_.path()}}) {
    const ProcessOutput output =
        Expect(2, {"run", flag[0], flag[1], "--", "echo", "ran"});
    EXPECT_EQ(output.out, "");
    EXPECT_THAT(output.err, HasSubstr(flag[0]));
  }
  EXPECT_THAT(Expect(2, {"run"}).err, HasSubstr("name the job after --"));
}

TEST_F(RunJob, WarnsAndRunsTheJobWithoutThePreloadLibrary) {
  std::filesystem::remove(preload_);
  EXPECT_THAT(Expect(7, {"run", "--", "sh", "-c", "exit 7"}).err,
              EndsWith("running the job without tunerd\n"));
}

TEST_F(RunJob, SumsUpInOneLineAndSavesEachShapeOnce) {
  Decide(3, "outcome: OUTCOME_HIT effort: EFFORT_DEEP");
  Decide(3, "outcome: OUTCOME_PINNED effort: EFFORT_QUICK");
  Decide(1, "outcome: OUTCOME_MISS miss_reason: MISS_REASON_UNKNOWN");
  Decide(2, "outcome: OUTCOME_ERROR");
  const std::string file = machine_ / "shapes.csv";
  EXPECT_EQ(Expect(0, {"run", "--save-shapes", file, "--", job_}).err,
            "tunerd: 2 hits, 0 sweeps, 2 misses; 1.00 s spent\n");
  ASSERT_OK_AND_ASSIGN(const ProblemList list,
                       ParseProblemList(FileBytes(file)));
  const auto of = [](int batch) {
    return testing::Field(&Case::problem, EqualsProto(SampleProblem(batch)));
  };
  EXPECT_THAT(list.cases, ElementsAre(of(3), of(1), of(2)));
}

TEST_F(RunJob, ExplainsAMissingDoubleDash) {
  for (const Words& words :
       {Words{"run", "python", "train.py", "--help"},
        {"--user", "run", "--no-rewrites", "--max-wait", "5", "python"},
        {"run", "--max-wait=5", "python", "--", "x"}}) {
    EXPECT_THAT(Expect(2, words).err,
                testing::ContainsRegex("put -- before .python."));
  }
}

TEST_F(RunJob, EstimatesTheGainOrSaysThatThereIsNone) {
  Decide(1,
         "outcome: OUTCOME_HIT served_ns: 995000000 heuristic_ns: 1000000000");
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              EndsWith("spent\ntunerd: no gain in GPU time: the heuristic's "
                       "picks are as fast\n"));
  Decide(2,
         "outcome: OUTCOME_HIT served_ns: 1005000000 heuristic_ns: 4000000000");
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              AllOf(HasSubstr("saved an estimated 3.00 s of GPU time"),
                    HasSubstr("took 2.00 s, against 5.00 s")));
}

TEST_F(RunJob, GivesTheCausesOfMissesAndOfProvisionalEntries) {
  int batch = 0;
  for (const char* cause : {"a", "busy", "b", "busy", "c", "d"}) {
    Decide(++batch,
           absl::StrCat("outcome: OUTCOME_MISS message: '", cause, "'"));
  }
  Decide(9, "outcome: OUTCOME_HIT provisional: PROVISIONAL_CONTENTION");
  EXPECT_THAT(
      Expect(0, {"run", "--", job_}).err,
      EndsWith("spent\ntunerd: 2 misses: busy\ntunerd: 1 miss: a\n"
               "tunerd: 1 miss: b\n"
               "tunerd: 2 misses: other causes, which TUNERD_LOG=1 shows\n"
               "tunerd: 1 provisional: another process used the GPU during the "
               "sweep\n"));
}

TEST_F(RunJob, NamesTheLayoutAsACauseOfSweepsAndMisses) {
  Decide(1, "outcome: OUTCOME_SWEPT tuned_in_other_layout: true");
  Decide(2, "outcome: OUTCOME_MISS tuned_in_other_layout: true");
  Decide(3, "outcome: OUTCOME_MISS");
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              AllOf(HasSubstr("2 cases were tuned in the other layout only"),
                    HasSubstr("torch.compile")));
}

TEST_F(RunJob, GivesScriptsTheSummaryAsOneLineOfJson) {
  Decide(
      1,
      "outcome: OUTCOME_SWEPT effort: EFFORT_QUICK executions: 9 "
      "rewritten_executions: 4 served_ns: 500000000 heuristic_ns: 2000000000");
  Decide(2, R"(outcome: OUTCOME_MISS message: 'a "b"')");
  const ProcessOutput output =
      Expect(0, {"run", "--format", "json", "--", job_});
  EXPECT_EQ(output.out, "");
  google::protobuf::Struct json;
  ASSERT_TRUE(
      google::protobuf::util::JsonStringToMessage(output.err, &json).ok())
      << output.err;
  const auto& fields = json.fields();
  EXPECT_EQ(fields.at("sweeps").number_value(), 1);
  EXPECT_EQ(fields.at("saved_s").number_value(), 1.5);
  EXPECT_EQ(fields.at("rewritten_executions").number_value(), 4);
  EXPECT_EQ(fields.at("miss_causes").string_value(), "1 miss: a \"b\"");
  EXPECT_TRUE(fields.at("complete").bool_value());
  EXPECT_THAT(fields.at("tune_command").string_value(),
              StartsWith("tunerctl tune "));
}

TEST_F(RunJob, GivesTheSummaryAsTwoLinesOfCsv) {
  Decide(1, "outcome: OUTCOME_MISS message: 'a, b'");
  Decide(2, "outcome: OUTCOME_MISS message: 'c'");
  const ProcessOutput output =
      Expect(0, {"run", "--format", "csv", "--", job_});
  EXPECT_EQ(output.out, "");
  EXPECT_EQ(std::ranges::count(output.err, '\n'), 2) << output.err;
  EXPECT_THAT(output.err, StartsWith("hits,sweeps,misses,"));
  EXPECT_THAT(output.err, HasSubstr(",tune_command,uncounted\n0,0,2,"));
}

TEST_F(RunJob, SavesEachLayerOnceWithHowOftenAStepRunsIt) {
  Decide(1, "executions: 25", v1::PASS_FWD);  // With an evaluation.
  Decide(2, "executions: 75", v1::PASS_FWD);
  Decide(2, "executions: 30", v1::PASS_WGRAD);
  Decide(2, "executions: 32", v1::PASS_WGRAD);  // Another process.
  Decide(2, "executions: 61", v1::PASS_DGRAD);
  Decide(1, "executions: 20", v1::PASS_WGRAD);
  const std::string file = machine_ / "shapes.csv";
  Expect(0, {"run", "--save-shapes", file, "--", job_});
  EXPECT_EQ(std::ranges::count(FileBytes(file), '\n'), 1 + 2);
  ASSERT_OK_AND_ASSIGN(const ProblemList list,
                       ParseProblemList(FileBytes(file)));
  const auto times = [](int count) {
    return testing::Field(&Case::count, count);
  };
  EXPECT_THAT(list.cases,
              ElementsAre(times(1), times(1), times(3), times(3), times(3)));
}

TEST_F(RunJob, DoesNotTakeAShortLastBatchForAStep) {
  Decide(8, "executions: 500");
  Decide(5, "executions: 1");
  EXPECT_THAT(SavedCounts(), ElementsAre(1, 0));
}

TEST_F(RunJob, CountsASizeThatRunsSeldomButIsMuchOfTheWork) {
  Decide(8, "executions: 96");
  Decide(128, "executions: 3");
  EXPECT_THAT(SavedCounts(), ElementsAre(32, 1));
}

TEST_F(RunJob, StatesALoss) {
  Decide(
      1,
      "outcome: OUTCOME_PINNED served_ns: 3000000000 heuristic_ns: 1000000000");
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              HasSubstr("lost an estimated 2.00 s of GPU time"));
}

TEST_F(RunJob, SaysWhyTheGainIsUnknownInAFrameworkLikeJax) {
  Decide(1, "outcome: OUTCOME_HIT rebuilds_plans: true");
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              HasSubstr("tunerd: the gain is unknown: "));
}

TEST_F(RunJob, SaysWhyTheGainIsUnknownInTheLegacyApi) {
  for (const v1::Outcome outcome : {v1::OUTCOME_HIT, v1::OUTCOME_MISS}) {
    job::Record record;
    *record.mutable_problem() = SampleProblem(outcome, v1::API_LEGACY);
    record.set_outcome(outcome);
    JobLog(machine_ / "log").Append(record);
  }
  EXPECT_THAT(
      Expect(0, {"run", "--", job_}).err,
      EndsWith("spent\ntunerd: the gain is unknown: tunerd cannot count "
               "executions in cuDNN's legacy API (1 case)\n"));
}

TEST_F(RunJob, SaysThatTheEstimateLacksTheReplaysOfCudaGraphs) {
  const std::string ran = "outcome: OUTCOME_HIT served_ns: 1 heuristic_ns: 2";
  Decide(1, ran);
  Decide(2, ran + " captured: true");
  Decide(3, ran + " captured: true");
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              AllOf(HasSubstr("saved an estimated"),
                    EndsWith("the estimate is incomplete: tunerd cannot count "
                             "the replays of CUDA graphs (2 cases)\n")));
  EXPECT_THAT(Expect(0, {"run", "--format", "json", "--", job_}).err,
              testing::ContainsRegex("\"uncounted\": ?2"));
}

TEST_F(RunJob, SaysThatThereIsNoGainIfNoServedKernelRan) {
  Decide(1, "outcome: OUTCOME_MISS executions: 5");
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              EndsWith("no gain in GPU time: the job ran the heuristic's "
                       "picks\n"));
}

TEST_F(RunJob, FailsAStrictJobThatWentOnAfterAMissOrWithoutTunerd) {
  const Words strict = {
      "run",      "--frozen", SourcePath("tests/cache/fixtures/export-1.jsonl"),
      "--strict", "--",       job_};
  Decide(1, "outcome: OUTCOME_HIT");
  Expect(0, strict);
  Decide(2, "outcome: OUTCOME_MISS");
  EXPECT_THAT(Expect(1, strict).err, HasSubstr("--strict: not every"));
  machine_.Set("TUNERD_DISABLE", "1");
  Words idle = strict;
  idle.back() = "true";
  Expect(1, idle);
}

TEST_F(RunJob, FailsAGoodJobWhoseShapesAreLost) {
  EXPECT_THAT(
      Expect(1, {"run", "--save-shapes", "/dev/full", "--", "true"}).err,
      HasSubstr("the shapes are not saved"));
}

TEST_F(RunJob, SaysThatAFullLogIsIncompleteAlsoInAnOuterRun) {
  Decide(1, "outcome: OUTCOME_HIT effort: EFFORT_DEEP");
  const std::string job = machine_.WriteScript(
      "long",
      absl::StrCat(job_, "; touch \"$TUNERD_JOB_DIR/", kLogFullMark, "\""));
  EXPECT_THAT(
      Expect(0, {"run", "--save-shapes", machine_ / "shapes.csv", "--",
                 "tunerctl", "run", "--", job})
          .err,
      AllOf(HasSubstr("log is full; the counts are incomplete"),
            EndsWith("the counts and the saved shapes are incomplete\n")));
}

TEST_F(RunJob, KeepsTheShapesFileWhenTheJobHasNothingToTell) {
  const std::string file = machine_.Write("shapes.csv", "earlier");
  Expect(1, {"run", "--save-shapes", file, "--", "false"});
  machine_.Set("TUNERD_DISABLE", "1");
  EXPECT_THAT(Expect(0, {"run", "--", "true"}).err, HasSubstr("was not used"));
  EXPECT_THAT(Expect(1, {"run", "--save-shapes", file, "--", "true"}).err,
              HasSubstr("was not used"));
  EXPECT_EQ(FileBytes(file), "earlier");
}

TEST_F(Tunerctl, TuneSaysThatARunningDaemonLacksTheSharedTier) {
  Expect(0, {"tune", List({1})});
  machine_.Set("TUNERD_REMOTE", "file://" + machine_ / "tier");
  EXPECT_THAT(Expect(0, {"tune", List({1})}).err,
              HasSubstr("no shared tier; to change that, end it with: kill " +
                        FileBytes(machine_ / "pids")));
  StopOwnDaemons();
  EXPECT_THAT(Expect(0, {"tune", List({1})}).err,
              testing::Not(HasSubstr("TUNERD_REMOTE")));
}

TEST_F(RunJob, WarnsBeforeAJobWhoseFrozenFileIsEmpty) {
  Expect(0, {"tune", List({1})});
  const std::string file = machine_ / "kernels.jsonl";
  Expect(0, {"export", file, "--dtype", "f16"});
  EXPECT_THAT(
      Expect(0, {"run", "--frozen", file, "--", "sh", "-c", "echo ran >&2"})
          .err,
      HasSubstr("no entry or pin; every convolution will miss\nran\n"));
}

TEST_F(RunJob, GivesAFrozenJobItsOwnCopyOfTheFileAndNoDaemon) {
  const std::string text =
      FileBytes(SourcePath("tests/cache/fixtures/export-1.jsonl"));
  const std::string file = machine_.Write("kernels.jsonl", text);
  EXPECT_EQ(Expect(0, {"--user", "run", "--frozen", file, "--", "sh", "-c",
                       "rm \"$0\" && cat \"$TUNERD_FROZEN\"", file})
                .out,
            text);
  EXPECT_EQ(OwnDaemonsStarted(), 0);
}

TEST_F(RunJob, StartsNoFrozenJobOnABadFileOrWithWaits) {
  const std::string cut = machine_.Write("cut", "{\"tunerd_export\":1}\n");
  const ProcessOutput output =
      Expect(2, {"run", "--frozen", cut, "--", "echo", "ran"});
  EXPECT_EQ(output.out, "");
  EXPECT_THAT(output.err, HasSubstr(":1: the export is cut short"));
  EXPECT_THAT(
      Expect(2, {"run", "--frozen", cut, "--on-miss", "wait", "--", "true"})
          .err,
      HasSubstr("never sweeps"));
}

TEST_F(RunJob, NamesEachMissOfAFrozenJobOnce) {
  const std::string miss = "outcome: OUTCOME_MISS message: 'not in the file'";
  Decide(1, miss);
  Decide(1, miss);
  Decide(2, "outcome: OUTCOME_HIT effort: EFFORT_QUICK");
  const std::string file = SourcePath("tests/cache/fixtures/export-1.jsonl");
  EXPECT_EQ(Expect(0, {"run", "--frozen", file, "--", job_}).err,
            "tunerd: miss: " + Describe(SampleProblem(1)) +
                ": not in the file\n"
                "tunerd: 1 hit, 0 sweeps, 2 misses; 750 ms spent\n");
}

TEST_F(RunJob, CountsANestedRunInTheOuterOneToo) {
  Decide(1, "outcome: OUTCOME_HIT effort: EFFORT_DEEP");
  const std::string line = "tunerd: 1 hit, 0 sweeps, 0 misses; 250 ms spent\n";
  EXPECT_EQ(Expect(0, {"run", "--", "tunerctl", "run", "--", job_}).err,
            line + line);
}

}  // namespace
}  // namespace tunerd
