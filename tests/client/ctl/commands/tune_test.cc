// tune and query.

#include <fcntl.h>

#include <future>
#include <numeric>

#include "base/unique_fd.h"
#include "tests/client/ctl/fixture.h"

namespace tunerd {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

TEST_F(Tunerctl, TuneSweepsOnceAndReportsInTheListsOrder) {
  const std::string list = List({3, 1, 2});
  const ProcessOutput first = Expect(0, {"tune", list});
  EXPECT_THAT(
      first.err,
      AllOf(HasSubstr("Using cuDNN 9.19.0"), HasSubstr("3 swept, 0 hits in "),
            testing::ContainsRegex("; gain [34]\\.[0-9]{2}x "),
            Not(HasSubstr("\r"))));
  EXPECT_THAT(Field("outcome", 0, {"tune", List({4, 1})}),
              ElementsAre("swept", "hit"));
  EXPECT_THAT(Field("name", 0, {"tune", List({5, 3, 6, 5})}),
              ElementsAre("b5", "b3", "b6", "b5"));
  EXPECT_THAT(own_.Opened(), SizeIs(6));
}

TEST_F(Tunerctl, TuneForXlaAlsoTriesAllOfModeBsList) {
  own_.Set(Cue::kModeB);
  const auto time_us = [this](const Words& words) {
    return std::stod(Field("time_us", 0, words).at(0));
  };
  EXPECT_NEAR(time_us({"tune", List({1})}), 50, 5);
  EXPECT_NEAR(time_us({"tune", List({2}), "--for-xla"}), 25, 5);
}

TEST_F(Tunerctl, TuneSweepsAgainOrDeeperWhenAsked) {
  const std::string list = List({1});
  EXPECT_THAT(Field("effort", 0, {"tune", list}), ElementsAre("quick"));
  EXPECT_THAT(Field("outcome", 0, {"tune", list, "--again"}),
              ElementsAre("swept"));
  EXPECT_THAT(Field("effort", 0, {"tune", list, "--budget", "0.01"}),
              ElementsAre("deep"));
}

TEST_F(Tunerctl, AShapeInFlagsIsTheSameKeyAsItsRow) {
  Expect(0, {"tune", List({2})});
  EXPECT_THAT(Field("outcome", 3,
                    {"query", "--dtype", "float32", "--input", "[2,4,9,9]",
                     "--out-channels", "8", "--kernel", "3"}),
              ElementsAre("hit", "miss", "miss"));
}

TEST_F(Tunerctl, ListsLongerThanTheDaemonsLimitsGoInBatches) {
  ASSERT_OK(StartSystemDaemon({"--max-queue", "2"}));
  EXPECT_THAT(Field("outcome", 0, {"tune", List({1, 2, 3, 4, 5})}),
              AllOf(SizeIs(5), Each("swept")));
  std::vector<int> batches(system_.status().limits().max_batch() + 1);
  std::iota(batches.rbegin(), batches.rend(), 5);
  const Words outcomes = Field("outcome", 3, {"query", List(batches)});
  ASSERT_THAT(outcomes, SizeIs(batches.size()));
  EXPECT_EQ(std::ranges::count(outcomes, "miss"), batches.size() - 1);
  EXPECT_EQ(outcomes.back(), "hit");
}

TEST_F(Tunerctl, OneBadRowMeansThatNothingIsTuned) {
  const ProcessOutput output = Expect(2, {"tune", List({1, 0})});
  EXPECT_THAT(output.err,
              HasSubstr("list.csv: line 3, column 3 (input): must"));
  EXPECT_THAT(output.out, IsEmpty());
  EXPECT_EQ(OwnDaemonsStarted(), 0);
}

TEST_F(Tunerctl, TuneFailsIfACaseEndsWithoutAnAnswer) {
  Expect(0, {"tune", List({1})});
  own_.Set(Cue::kNoMemory);
  EXPECT_THAT(Field("miss_reason", 1, {"tune", List({1, 2})}),
              ElementsAre("", "no_memory"));
}

TEST_F(Tunerctl, TuneKeepsItsAnswersWhenTheDaemonDies) {
  ASSERT_OK(StartSystemDaemon({"--max-queue", "1"}));
  Expect(0, {"tune", List({1})});
  system_.Set(Cue::kHold);
  auto outcomes = std::async(std::launch::async, [&] {
    return Field("outcome", 1, {"tune", List({1, 2, 3})});
  });
  EXPECT_TRUE(system_.AwaitOpened(2));
  system_.Stop(SIGKILL);
  EXPECT_THAT(outcomes.get(), ElementsAre("hit", "error", "error"));
}

TEST_F(Tunerctl, QueryObeysConstraintsAndNeverTunes) {
  const std::string list = List({1});
  EXPECT_THAT(Field("miss_reason", 3, {"query", list}), ElementsAre("unknown"));
  EXPECT_THAT(own_.Opened(), IsEmpty());
  Expect(0, {"tune", list});
  EXPECT_THAT(Field("workspace_bytes", 0, {"query", list}),
              ElementsAre("5368709120"));
  EXPECT_THAT(Field("workspace_bytes", 0, {"query", list, "--deterministic"}),
              ElementsAre("1048576"));
  EXPECT_THAT(Field("workspace_bytes", 0,
                    {"query", list, "--max-workspace", "1000KiB"}),
              ElementsAre("0"));
  EXPECT_THAT(Expect(3, {"query", list, "--api", "legacy"}).out,
              HasSubstr("known as graph, not legacy"));
}

TEST_F(Tunerctl, F32TakesThePlaceOfF16OnlyIfAllowed) {
  const std::string list = machine_.Write(
      "half.csv",
      "dtype,input,out_channels,kernel,pass,compute\nf16,1x4x9,8,3,fwd,f16");
  EXPECT_THAT(Expect(0, {"tune", list}).out, HasSubstr("in place of f16"));
  EXPECT_THAT(Field("f32_compute_substituted", 0,
                    {"query", list, "--allow-f32-compute"}),
              ElementsAre("true"));
  EXPECT_THAT(Run({"query", list}).out, Not(HasSubstr("in place of f16")));
}

TEST_F(Tunerctl, ADryRunNeedsNoNvidiaSoftwareAndReadsStandardInput) {
  machine_.Set("LD_LIBRARY_PATH", std::nullopt);
  const UniqueFd list(open(List({7}).c_str(), O_RDONLY | O_CLOEXEC));
  const ProcessOutput output =
      Run({"--format", "json", "tune", "-", "--dry-run"},
          {.descriptors = {{0, list.get()}}});
  EXPECT_EQ(output.exit.code, 0) << output.err;
  EXPECT_THAT(output.out, HasSubstr(R"("input":"7x4x9x9","out_channels":8,)"));
  EXPECT_EQ(OwnDaemonsStarted(), 0);
}

TEST_F(Tunerctl, TuneSaysThatPyTorchWillNotSeeADepthwiseLayersGain) {
  const auto remarks = [&](const char* layout) {
    return Expect(0, {"tune", "--dtype", "f32", "--layout", layout, "--input",
                      "2x8x9x9", "--out-channels", "8", "--kernel", "3",
                      "--groups", "8"})
        .err;
  };
  EXPECT_THAT(remarks("nchw"), HasSubstr("without cuDNN"));
  EXPECT_THAT(remarks("nhwc"), testing::Not(HasSubstr("without cuDNN")));
}

TEST_F(Tunerctl, WrongUsageNamesWhatIsWrong) {
  const std::string list = List({1});
  const std::pair<Words, const char*> faults[] = {
      {{}, "name a command"},
      {{"tunee"}, "did not expect 'tunee'"},
      {{"tune"}, "name a problem list"},
      {{"tune", "absent.csv"}, "absent.csv: No such file"},
      {{"tune", machine_.path()}, "Is a directory"},
      {{"tune", list, "--fast"}, "did not expect '--fast'"},
      {{"tune", list, "--layout", "nhwc"}, "use the column layout"},
      {{"tune", list, "--pass", "wgrad"}, "no row with a pass that --pass"},
      {{"tune", list, "--budget", "0"}, "--budget: '0' is not"},
      {{"tune", list, "--budget", "1", "--effort", "quick"}, "--effort deep"},
      {{"tune", list, "--cudnn", "/absent"}, "--cudnn: there is no libcudnn"},
      {{"tune", list, "--device", "replay:absent"}, "no recording 'absent'"},
      {{"tune", "--dtype", "f16", "--input", "1x2x3"},
       "--out-channels: is req"},
      {{"query", list, "--max-workspace", "lots"}, "--max-workspace: 'lots'"},
      {{"--system", "status", "--user"}, "either --system or --user"},
      {{"status", "--socket", "s", "--device", "0"}, "--socket names one"},
      {{"dump", "--format", "xml"}, "--format: 'xml'"},
      {{"dump", "--pass", "fwd", "--pass", "dgrad"}, "--pass: is given twice"},
      {{"dump", "--db", "absent.db"}, "there is no file absent.db"},
      {{"clear"}, "say what to clear"},
      {{"clear", "--gpu", ""}, "--gpu: is empty"},
      {{"clear", "--all", "--dtype", "f16"}, "either filters or --all"},
      {{"clear", "--all", "--device", "0"}, "select by --gpu"},
      {{"clear", "--older-than", "30"}, "--older-than: '30' is not a time"},
      {{"clear", "--cudnn", "9.x"}, "--cudnn: '9.x' is not a version"}};
  for (const auto& [arguments, message] : faults) {
    const ProcessOutput output = Expect(2, arguments);
    EXPECT_THAT(output.err, HasSubstr(message));
    EXPECT_THAT(output.out, IsEmpty());
  }
  EXPECT_EQ(OwnDaemonsStarted(), 0);
}

TEST_F(Tunerctl, EachCommandsHelpHasExamples) {
  for (const std::string command :
       {"tune", "query", "dump", "clear", "status", "doctor", "drain"}) {
    EXPECT_THAT(Expect(0, {command, "--help"}).out,
                HasSubstr("Examples:\n  tunerctl " + command));
  }
}

TEST_F(Tunerctl, AListPastALimitIsRefusedBeforeADaemonStarts) {
  EXPECT_THAT(Expect(2, {"tune", "/dev/zero"}).err,
              testing::HasSubstr("may hold at most 32.0 MiB"));
  const std::string list = List(std::vector<int>(10'001, 1));
  Expect(0, {"tune", list, "--dry-run"});
  EXPECT_THAT(Expect(2, {"report", list}).err,
              testing::HasSubstr("may hold at most 10000 cases"));
  EXPECT_EQ(OwnDaemonsStarted(), 0);
}

}  // namespace
}  // namespace tunerd
