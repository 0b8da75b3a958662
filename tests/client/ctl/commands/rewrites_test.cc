// Each command, on an entry that has rewrites.

#include "absl/strings/str_format.h"
#include "cache/cache.h"
#include "host/paths.h"
#include "tests/client/ctl/fixture.h"

namespace tunerd {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kFolded[] = "fold W by 2, channels last";
constexpr char kSwapped[] = "channels last, swapped";

v1::Candidate TimedRewrite(const char* recipe, int engine, double time_us,
                           const char* rest) {
  return Parse<v1::Candidate>(absl::StrFormat(
      "choice { compute_type: DATA_TYPE_F32 rewrite { engine { index: %d } "
      "recipe { merge: 1 layout: LAYOUT_NHWC x_multiple: 4 y_multiple: 4 %s } "
      "} } timing { time_us: %f host_us: 20 samples: 3 } check { samples: 1 } "
      "%s",
      engine, recipe, time_us, rest));
}

// The case of `list_` has the scripted worker's kernels, of 50, 100 and 200 us,
// and two rewrites: kFolded takes 10 us, and kSwapped 25 us but is
// deterministic.
class CtlRewrites : public Tunerctl {
 protected:
  void SetUp() override {
    ASSERT_OK(StartSystemDaemon());
    Expect(0, {"tune", list_});
    ASSERT_OK_AND_ASSIGN(const auto cache, Cache::Open(SystemDb(), {}));
    ASSERT_OK_AND_ASSIGN(Cache::Page page, cache->List({}, 0, 1));
    v1::Entry& entry = page.entries.at(0);
    for (v1::Candidate& kernel : *entry.mutable_ranking()) {
      kernel.mutable_timing()->set_time_us(200 >>
                                           kernel.choice().engine().index());
    }
    entry.mutable_baseline()->mutable_timing()->set_time_us(200);
    entry.set_rewrites_searched(true);
    *entry.add_rewrites() =
        TimedRewrite("axes {} axes { kind: KIND_FOLD fold: 2 }", 7, 10,
                     "workspace_bytes: 4096 notes { nondeterministic: true }");
    *entry.add_rewrites() = TimedRewrite("axes {} axes {} swap: true", 8, 25,
                                         "workspace_bytes: 2048");
    v1::Failure& failure = *entry.add_rewrite_failures();
    *failure.mutable_choice() =
        TimedRewrite("axes {} axes {}", 9, 1, "").choice();
    failure.set_cause(v1::Failure::CAUSE_WRONG_RESULT);
    ASSERT_OK(cache->Put(entry, {}));
  }

  const std::string list_ = List({1});
};

TEST_F(CtlRewrites, RowsDescribeThePlainKernelAndAddTheRewrite) {
  for (Words words : {Words{"tune", list_}, Words{"query", list_},
                      Words{"dump"}, Words{"dump", "--db", SystemDb()}}) {
    EXPECT_THAT(
        Expect(0, words).out,
        HasSubstr(
            "  fwd    hit      10.0 µs  20.00x     4.0 KiB  rewrite: fold W by "
            "2,\n"
            "                                                 channels last\n"
            "         (plain)  50.0 µs   4.00x     5.0 GiB  eng2\n"));
    words.insert(words.end(), {"--format", "json"});
    EXPECT_THAT(
        Expect(0, words).out,
        AllOf(
            HasSubstr(
                R"("choice":"eng2","time_us":50.000,"baseline_us":200.000,"workspace_bytes":5368709120,"gain":4.000,)"),
            HasSubstr(
                R"("rewrite":"fold W by 2, channels last","rewrite_time_us":10.000,"rewrite_workspace_bytes":4096)")));
  }
  EXPECT_THAT(Expect(0, {"tune", list_}).err,
              HasSubstr("gain 20.00x (geometric mean), with 1 rewrite\n"));
}

TEST_F(CtlRewrites, ARewriteObeysTheQuerysConstraints) {
  EXPECT_THAT(Field("rewrite", 0, {"query", list_, "--deterministic"}),
              ElementsAre(kSwapped));
  EXPECT_THAT(
      Expect(0, {"query", list_, "--max-workspace", "0", "--format", "json"})
          .out,
      HasSubstr(
          R"("rewrite":null,"rewrite_time_us":null,"rewrite_workspace_bytes":null)"));
}

TEST_F(CtlRewrites, ACsvWithRewritesIsStillAProblemList) {
  const std::string list =
      machine_.Write("dump.csv", Expect(0, {"dump", "--format", "csv"}).out);
  EXPECT_THAT(Expect(0, {"query", list}).err, Not(HasSubstr("rewrite")));
}

TEST_F(CtlRewrites, ExplainListsThemAfterThePlainKernels) {
  EXPECT_THAT(
      Field("verdict", 0, {"explain", list_}),
      ElementsAre("served", "lost", "lost", "rewritten", "lost", "rejected"));
  EXPECT_THAT(Field("rewrite", 0, {"explain", list_}),
              ElementsAre("", "", "", kFolded, kSwapped, "channels last"));
  EXPECT_THAT(
      Field("verdict", 0, {"explain", list_, "--deterministic"}),
      ElementsAre("unfit", "served", "lost", "unfit", "rewritten", "rejected"));
  EXPECT_THAT(
      Expect(0, {"explain", list_}).out,
      AllOf(ContainsRegex("\\* 4 [^\n]* fold W by 2, channels last: eng7\n"),
            Not(HasSubstr("* 1 ")),
            HasSubstr("rewritten: 5.00x as fast as the plain kernel"),
            HasSubstr("lost: slower by 150%")));
}

TEST_F(CtlRewrites, PinKeepsWhatAJobGets) {
  EXPECT_THAT(Expect(0, {"pin", list_}).out,
              HasSubstr("pinned to the rewrite fold W by 2"));
  Expect(0, {"clear", "--all", "--system"});
  EXPECT_THAT(Field("rewrite", 0, {"query", list_}), ElementsAre(kFolded));
  EXPECT_THAT(Field("rewrite", 0, {"pin", "--list"}), ElementsAre(kFolded));
  EXPECT_THAT(Field("choice", 0, {"pin", "--list"}), ElementsAre("eng2"));
  EXPECT_THAT(Field("verdict", 0, {"explain", list_}),
              ElementsAre("served", "rewritten"));
}

TEST_F(CtlRewrites, PinTakesARewriteByPlaceOrNameAndAPlainPinHasNone) {
  for (const char* choice : {"5", "channels last, swapped: eng8"}) {
    Expect(0, {"pin", list_, "--choice", choice});
    EXPECT_THAT(Field("rewrite", 0, {"query", list_}), ElementsAre(kSwapped));
    EXPECT_THAT(Field("rewrite", 0, {"dump"}), ElementsAre(kSwapped));
    Expect(0, {"pin", list_, "--choice", "1"});
    EXPECT_THAT(Field("rewrite", 0, {"query", list_}), ElementsAre(""));
    EXPECT_THAT(Field("rewrite", 0, {"dump"}), ElementsAre(""));
  }
  EXPECT_EQ(Field("message", 0, {"explain", list_}).at(3),
            "the pin goes first");
}

TEST_F(CtlRewrites, ADenialHoldsForTheInnerEngineInThePassThatItRuns) {
  Expect(0, {"deny", "eng7", "--pass", "fwd", "--reason", "NaNs", "--system"});
  Expect(0, {"deny", "eng8", "--pass", "fwd", "--reason", "NaNs", "--system"});
  EXPECT_THAT(Field("rewrite", 0, {"query", list_}), ElementsAre(kSwapped));
  EXPECT_THAT(Field("rewrite", 0, {"dump"}), ElementsAre(kSwapped));
  EXPECT_EQ(Field("verdict", 0, {"explain", list_}).at(3), "denied");
  Expect(0,
         {"deny", "eng8", "--pass", "dgrad", "--reason", "NaNs", "--system"});
  EXPECT_THAT(Field("rewrite", 0, {"query", list_}), ElementsAre(""));
}

TEST_F(CtlRewrites, RetuneComparesWithTheRewriteThatWasServed) {
  // For another cuDNN, "before" comes from the entry and not from the daemon.
  system_.Stop();
  ASSERT_OK(StartSystemDaemon({"--cudnn-dir", system_.InstallCudnn(91900),
                               "--cudnn-dir", system_.InstallCudnn(92000)}));
  EXPECT_THAT(Field("before_rewrite", 0,
                    {"retune", "--with-cudnn", "9.20", "--system"}),
              ElementsAre(kFolded));
  EXPECT_THAT(Expect(0, {"retune", "--system"}).out,
              ContainsRegex("fwd +graph +10\\.0 µs "));
}

TEST_F(CtlRewrites, ReportCountsThemInEachScenario) {
  EXPECT_THAT(Field("rewrite", 0, {"report", list_}), Contains(kFolded));
  EXPECT_THAT(Expect(0, {"report", list_}).out,
              AllOf(HasSubstr("(5.00x the plain kernel)"),
                    ContainsRegex("No rewrites +50\\.0 µs +10\\.0 µs"),
                    ContainsRegex("Determinism +25\\.0 µs +10\\.0 µs")));
}

TEST_F(CtlRewrites, AnExportCarriesThemAndTheirPins) {
  Expect(0, {"pin", list_, "--choice", "5"});
  const std::string explained = Expect(0, {"explain", list_}).out;
  const std::string file = machine_ / "kernels.jsonl";
  Expect(0, {"export", file});
  Expect(0, {"clear", "--all", "--rules", "--system"});
  Expect(0, {"import", file, "--system"});
  EXPECT_THAT(Field("rewrite", 0, {"query", list_}), ElementsAre(kSwapped));
  EXPECT_EQ(Expect(0, {"explain", list_}).out, explained);
}

}  // namespace
}  // namespace tunerd
