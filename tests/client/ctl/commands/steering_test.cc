// explain, pin, deny, retune and report.

#include "tests/client/ctl/fixture.h"

namespace tunerd {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

TEST_F(Tunerctl, ExplainShowsWhatBecameOfEachKernel) {
  const std::string list = List({1});
  EXPECT_THAT(Field("verdict", 3, {"explain", list}), ElementsAre("miss"));
  own_.Set(Cue::kKernelRuinsContext);
  Expect(0, {"tune", list});
  EXPECT_THAT(Field("choice", 0, {"explain", list}),
              ElementsAre("eng2", "eng1", "eng0", "eng3"));
  EXPECT_THAT(Field("baseline", 0, {"explain", list}),
              ElementsAre("false", "false", "true", "false"));
  EXPECT_THAT(Field("verdict", 0, {"explain", list, "--deterministic"}),
              ElementsAre("unfit", "served", "lost", "rejected"));
  EXPECT_THAT(
      Expect(0, {"explain", list, "--max-workspace", "1GiB"}).out,
      AllOf(HasSubstr("* 2 "),
            HasSubstr("breaks --max-workspace 1.0 GiB [nondeterministic"),
            HasSubstr("lost: slower by "), HasSubstr("rejected: crash")));
}

TEST_F(Tunerctl, APinNeverOverridesAQuerysConstraints) {
  const std::string list = List({1});
  Expect(0, {"tune", list});
  EXPECT_THAT(Field("choice", 0, {"pin", list}), ElementsAre("eng2"));
  EXPECT_THAT(Field("outcome", 0, {"query", list}), ElementsAre("pinned"));
  EXPECT_THAT(Field("choice", 0, {"query", list, "--deterministic"}),
              ElementsAre("eng1"));
  EXPECT_THAT(Field("choice", 0, {"query", list, "--max-workspace", "0"}),
              ElementsAre("eng0"));
  Expect(0, {"clear", "--all", "--user"});
  Expect(3, {"query", list, "--deterministic"});
}

TEST_F(Tunerctl, APinOutlastsClearUntilItIsRemoved) {
  const std::string list = List({1});
  Expect(0, {"tune", list});
  EXPECT_THAT(Field("choice", 0, {"pin", list, "--choice", "eng0"}),
              ElementsAre("eng0"));
  Expect(0, {"pin", list, "--choice", "2", "--reason", "=as in \"1.4\""});
  EXPECT_THAT(Field("message", 0, {"explain", list}),
              ElementsAre("the pin goes first", "=as in \"1.4\"",
                          "the pin goes first"));
  Expect(0, {"clear", "--all", "--user"});
  EXPECT_THAT(Field("choice", 0, {"query", list}), ElementsAre("eng1"));
  EXPECT_THAT(Field("pinned", 0, {"explain", list}), ElementsAre("true"));
  EXPECT_THAT(Field("reason", 0, {"pin", "--list"}),
              ElementsAre("=as in \"1.4\""));
  Expect(0, {"pin", list, "--remove"});
  Expect(1, {"pin", list, "--remove"});
  Expect(3, {"query", list});
}

TEST_F(Tunerctl, PinChangesNothingUnlessEveryCaseHasItsKernel) {
  Expect(0, {"tune", List({1})});
  EXPECT_THAT(Expect(1, {"pin", List({1, 2})}).err, HasSubstr("b2"));
  Expect(2, {"pin", List({1, 2}), "--choice", "1"});
  EXPECT_THAT(Expect(2, {"pin", List({1}), "--choice", "eng9"}).err,
              HasSubstr("1 eng2; 2 eng1; 3 eng0"));
  Expect(2, {"pin", List({1}), "--list"});
  EXPECT_THAT(Field("choice", 0, {"pin", "--list"}), IsEmpty());
}

TEST_F(Tunerctl, ADenialHoldsInItsRangeEvenAgainstAPin) {
  const std::string list = List({1});
  Expect(0, {"tune", list});
  Expect(0, {"pin", list});
  Expect(0, {"deny", "2", "--pass", "fwd", "--cudnn", "..9.14", "--reason",
             "old"});
  Expect(0, {"deny", "2", "--pass", "wgrad", "--reason", "other"});
  EXPECT_THAT(Field("choice", 0, {"query", list}), ElementsAre("eng2"));
  Expect(0, {"deny", "eng2", "--pass", "fwd", "--cudnn", "9.15..", "--reason",
             "NaNs"});
  EXPECT_THAT(Field("choice", 0, {"query", list}), ElementsAre("eng1"));
  EXPECT_THAT(Expect(0, {"explain", list}).out,
              HasSubstr("denied: NaNs [pinned"));
  Expect(1, {"deny", "eng2", "--pass", "fwd", "--remove"});
  Expect(0, {"deny", "eng2", "--pass", "fwd", "--cudnn", "9.15..", "--remove"});
  EXPECT_THAT(Field("choice", 0, {"query", list}), ElementsAre("eng2"));
}

TEST_F(Tunerctl, DenialsNeedNoEntryOrDaemonAndOutlastClear) {
  const Words list = {"deny", "--list"};
  EXPECT_THAT(Field("built_in", 0, list), ElementsAre("true", "true"));
  Expect(2, {"deny", "eng2", "--pass", "fwd"});
  Expect(0, {"deny", "eng2", "--pass", "fwd", "--reason", "early"});
  Expect(0, {"clear", "--all", "--user"});
  EXPECT_THAT(Field("choice", 0, {"tune", List({1})}), ElementsAre("eng1"));
  EXPECT_THAT(Field("built_in", 0, list), ElementsAre("true", "true", "false"));
  StopOwnDaemons();
  Expect(0,
         {"deny", "winograd", "--pass", "dgrad", "--reason", "late", "--user"});
  EXPECT_THAT(
      Field("kernel", 0, list),
      testing::UnorderedElementsAre("eng23", "eng23", "eng2", "WINOGRAD"));
  EXPECT_THAT(Expect(1, {"deny", "eng23", "--pass", "dgrad", "--spatial-dims",
                         "3", "--remove", "--user"})
                  .err,
              HasSubstr("cannot be lifted"));
  EXPECT_EQ(OwnDaemonsStarted(), 1);
}

TEST_F(Tunerctl, RetuneSweepsTheSelectedShapesAgain) {
  own_.Set(Cue::kLowMemory);
  Expect(0, {"tune", List({1, 2})});
  own_.Set(Cue::kLowMemory, false);
  EXPECT_THAT(Field("input", 0, {"retune", "--dtype", "f16"}), IsEmpty());
  EXPECT_THAT(Field("input", 0, {"retune", "--dry-run"}), SizeIs(2));
  EXPECT_THAT(own_.Opened(), SizeIs(2));
  const ProcessOutput output = Expect(0, {"retune"});
  EXPECT_THAT(output.out, AllOf(HasSubstr("eng2"), HasSubstr("! was eng1\n")));
  EXPECT_THAT(output.err, HasSubstr("2 of 2 choices changed"));
  EXPECT_THAT(Field("effort", 0, {"retune", "--budget", "0.01"}),
              ElementsAre("deep", "deep"));
}

TEST_F(Tunerctl, RetuneCarriesShapesToAnotherCudnn) {
  const std::string list = List({1});
  Expect(0, {"tune", list, "--cudnn", InstallCudnn(91400)});
  Expect(3, {"query", list});
  EXPECT_THAT(Field("before_cudnn", 0, {"retune", "--cudnn", "9.14"}),
              ElementsAre("9.14.0"));
  Expect(0, {"query", list});
  EXPECT_THAT(Field("before_cudnn", 0, {"retune"}), ElementsAre("9.19.0"));
}

TEST_F(Tunerctl, ReportTunesBothLayoutsOnceAndEndsInAdvice) {
  const std::string list = List({1, 2});
  const std::string page = machine_ / "report.html";
  const std::string text = Expect(0, {"report", list, "--html", page}).out;
  EXPECT_THAT(text.substr(text.find("\nAdvice\n")),
              AllOf(testing::ContainsRegex("would save 7[456]% "),
                    Not(HasSubstr("layout")),  // Both take the same time.
                    testing::ContainsRegex("Determinism would add (9.|10.)% "),
                    HasSubstr("Leave 5.0 GiB")));
  EXPECT_THAT(FileBytes(page), HasSubstr("<h1>Convolutions of list.csv</h1>"));
  EXPECT_THAT(Field("layout", 0, {"dump"}),
              ElementsAre("nchw", "nchw", "nhwc", "nhwc"));
  EXPECT_THAT(Field("scenario", 0, {"report", list}),
              Contains("channels_last"));
  EXPECT_THAT(own_.Opened(), SizeIs(4));
}

TEST_F(Tunerctl, ReportNamesWhatItCouldNotMeasure) {
  Expect(0, {"tune", List({1})});
  Expect(0, {"drain", "--user"});
  EXPECT_THAT(
      Expect(1, {"report", List({1, 2})}).out,
      AllOf(HasSubstr("Everywhere: b2 fwd"), HasSubstr("Channels last: b1 fwd"),
            Not(HasSubstr("Keep the layout"))));
  EXPECT_THAT(Expect(1, {"report", List({2})}).err,
              HasSubstr("no case has an answer"));
}

TEST_F(Tunerctl, ReportKeepsTheListAndSaysIfThePageIsLost) {
  const std::string list = List({1});
  Expect(2, {"report", list, "--html", list});
  EXPECT_THAT(Expect(1, {"report", list, "--html", machine_ / "no/page"}).err,
              HasSubstr("cannot write"));
}

TEST_F(Tunerctl, ReportLeavesOutWhatAStepNeverRuns) {
  const std::string header = "dtype,input,out_channels,kernel,pass,count\n";
  const std::string never = "f32,1x4x99,8,3,dgrad,0\n";
  const std::string list =
      machine_.Write("counts.csv", header + never + "f32,2x4x99,8,3,fwd,3\n");
  EXPECT_THAT(Field("count", 0, {"report", list}), Contains("3"));
  EXPECT_THAT(own_.Opened(), ElementsAre(2));
  EXPECT_THAT(
      Expect(2, {"report", machine_.Write("none.csv", header + never)}).err,
      HasSubstr("count 0"));
}

}  // namespace
}  // namespace tunerd
