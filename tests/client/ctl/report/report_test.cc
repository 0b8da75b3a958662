// The report's figures and advice, and its renderings.

#include "client/ctl/report/report.h"

#include <functional>

#include "absl/strings/match.h"
#include "client/ctl/report/render.h"
#include "conv/key.h"
#include "conv/list/problem_list.h"
#include "tests/support/support.h"

namespace tunerd::ctl {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// `rows` may begin with a header of its own.
std::vector<Case> CasesOf(const std::string& rows) {
  const char* header =
      absl::StartsWith(rows, "name,")
          ? ""
          : "name,dtype,layout,input,out_channels,kernel,pass\n";
  return ParseProblemList(header + rows).value().cases;
}

// Of no time, a miss.
v1::Decision Timed(double time_us, double baseline_us = 0,
                   uint64_t workspace = 0) {
  v1::Decision decision;
  decision.set_outcome(time_us > 0 ? v1::OUTCOME_HIT : v1::OUTCOME_MISS);
  if (time_us == 0) {
    decision.set_message("no room");
    return decision;
  }
  decision.mutable_pick()->mutable_timing()->set_time_us(time_us);
  decision.mutable_pick()->set_workspace_bytes(workspace);
  decision.mutable_baseline()->mutable_timing()->set_time_us(baseline_us);
  return decision;
}

// `change` edits each probe's decisions, which begin as `decisions`.
Report ReportOn(
    const std::string& rows, const std::vector<v1::Decision>& decisions,
    const std::function<void(ScenarioQuery&)>& change = [](ScenarioQuery&) {}) {
  const std::vector<Case> cases = CasesOf(rows);
  std::vector<ScenarioQuery> queries = PlanScenarios(cases);
  for (ScenarioQuery& query : queries) {
    query.decisions = decisions;
    change(query);
  }
  return ComputeReport(cases, decisions, queries);
}

auto InOtherLayout(const std::vector<v1::Decision>& decisions) {
  return [decisions](ScenarioQuery& query) {
    if (query.scenario.changes_layout()) query.decisions = decisions;
  };
}

std::vector<std::string> Findings(const Report& report) {
  std::vector<std::string> findings;
  for (const Advice& advice : report.advice) findings.push_back(advice.finding);
  return findings;
}

std::vector<std::string> ProbedBesideWorkspace(const std::string& rows) {
  std::vector<std::string> ids;
  for (const ScenarioQuery& query : PlanScenarios(CasesOf(rows))) {
    if (query.scenario.kind != Scenario::kWorkspace)
      ids.push_back(query.scenario.Id());
  }
  return ids;
}

constexpr char kTwoLayers[] =
    "a,f16,nchw,2x8x9x9x9,8,3,fwd\nb,f16,nchw,4x8x9x9x9,8,3,fwd\n";

constexpr char kNoSaving[] =
    "Nothing that was compared would save 3% of convolution time.";

TEST(ReportPlan, ProbesOnlyWhatCanMatterAndAUserCanDo) {
  EXPECT_THAT(ProbedBesideWorkspace("a,f32,nchw,2x8x9x9,8,3,fwd"),
              ElementsAre("channels_last", "deterministic", "no_tf32"));
  EXPECT_THAT(ProbedBesideWorkspace("a,f16,nhwc,2x8x9x9,8,3,fwd"),
              ElementsAre("channels_first", "deterministic"));
  EXPECT_THAT(ProbedBesideWorkspace("1d,f16,nchw,2x8x99,8,3,fwd"),
              ElementsAre("deterministic"));
  EXPECT_THAT(ProbedBesideWorkspace("alike,f16,nchw,2x1x9x9,1,3,fwd"),
              ElementsAre("deterministic"));
}

TEST(ReportPlan, TheOtherLayoutHasTheKeysOfAListWrittenSo) {
  const ScenarioQuery query = PlanScenarios(
      CasesOf("a,f16,nchw,2x8x9x9,8,3,wgrad\nb,f16,nchw,2x8x99,8,3,fwd"))[0];
  const std::vector<Case> wanted =
      CasesOf("a,f16,nhwc,2x8x9x9,8,3,wgrad\nb,f16,nchw,2x8x99,8,3,fwd");
  for (const int i : {0, 1}) {
    EXPECT_EQ(ProblemKey(query.cases[i].problem),
              ProblemKey(wanted[i].problem));
  }
}

TEST(ReportFigures, LayersComeSlowestFirstWithTheirPasses) {
  const Report report =
      ReportOn("a,f16,nchw,2x8x9x9,8,3,fwd\nb,f16,nchw,4x8x9x9,8,3,all\n",
               {Timed(50, 50), Timed(10, 20), Timed(20, 40), Timed(30, 60)});
  EXPECT_EQ(report.time_us, 110);
  ASSERT_EQ(report.layers.size(), 2);
  EXPECT_EQ(report.layers[0].name, "b");
  const auto takes = [](double us) {
    return testing::Field(&PassTime::time_us, us);
  };
  EXPECT_THAT(report.layers[0].passes,
              ElementsAre(takes(10), takes(20), takes(30)));
  EXPECT_EQ(GainText(report.layers[0].heuristic), "2.00x");
  EXPECT_THAT(Findings(report),
              Contains(HasSubstr("heuristic, would save 35% of")));
}

TEST(ReportFigures, ACaseWithoutAnAnswerIsNamedAndOnNeitherSide) {
  const Report report =
      ReportOn(std::string(kTwoLayers) + "c,f16,nchw,8x8x9x9x9,8,3,fwd",
               {Timed(100), Timed(900, 990), Timed(0)},
               InOtherLayout({Timed(50), Timed(0), Timed(7)}));
  EXPECT_EQ(report.time_us, 1000);
  EXPECT_EQ(report.comparisons[0].total.tuned_us, 900);
  EXPECT_EQ(report.comparisons[1].total.tuned_us, 100);
  EXPECT_EQ(report.comparisons[1].total.scenario_us, 50);
  EXPECT_THAT(LeftOutTexts(report),
              ElementsAre("Everywhere: c fwd (no room)",
                          "cuDNN's heuristic: a fwd (not timed)",
                          "Channels last: b fwd (no room)"));
  EXPECT_THAT(Findings(report),
              Contains("Channels last would save 50% of convolution time (over "
                       "1 of 3 cases)."));
}

TEST(ReportFigures, NothingIsAdvisedWithoutAnswers) {
  EXPECT_THAT(ReportOn(kTwoLayers, {Timed(0), Timed(0)}).advice, IsEmpty());
}

TEST(ReportAdvice, ASavingComesFirstWithWhatToType) {
  const Report report = ReportOn(kTwoLayers, {Timed(60, 60), Timed(40, 40)},
                                 InOtherLayout({Timed(20), Timed(42)}));
  EXPECT_EQ(report.advice[0].finding,
            "Channels last would save 38% of convolution time.");
  EXPECT_EQ(report.advice[0].action,
            "model.to(memory_format=torch.channels_last_3d)");
}

TEST(ReportAdvice, ALayoutIsKeptIfTheOtherIsClearlySlower) {
  const Report report = ReportOn(kTwoLayers, {Timed(50), Timed(50)},
                                 InOtherLayout({Timed(50), Timed(80)}));
  EXPECT_THAT(
      Findings(report),
      ElementsAre(
          kNoSaving,
          "Keep the layout: channels last would add 30% to convolution time."));
  EXPECT_FALSE(report.advice[1].saves);
}

TEST(ReportAdvice, TriflesGetNone) {
  const Report report = ReportOn(
      kTwoLayers, {Timed(50, 51, 20 << 20), Timed(50, 51)},
      [](ScenarioQuery& query) {
        query.decisions[0] =
            Timed(query.scenario.kind == Scenario::kWorkspace ? 90 : 49);
      });
  EXPECT_THAT(Findings(report), ElementsAre(kNoSaving));
}

TEST(ReportAdvice, ASavingIsAShareOfAllLayersThoughSomeAre1D) {
  const Report report = ReportOn(
      "a,f16,nchw,2x8x9x9,8,3,fwd\nb,f16,nchw,2x8x99,8,3,fwd",
      {Timed(100), Timed(300)}, InOtherLayout({Timed(20), Timed(300)}));
  EXPECT_THAT(report.advice[0].finding, HasSubstr("save 20%"));
  EXPECT_EQ(report.layers[0].other_layout.cases, 0);
  EXPECT_THAT(report.notes, AllOf(Contains(HasSubstr("1 case is 1D")),
                                  Contains(HasSubstr("counts once"))));
}

TEST(ReportAdvice, WorkspaceIsTheLeastThatCostsLittle) {
  const Report report = ReportOn(
      kTwoLayers, {Timed(50, 0, 2 << 20), Timed(50, 0, 2000 << 20)},
      [](ScenarioQuery& query) {
        if (query.scenario.kind != Scenario::kWorkspace) return;
        query.decisions[1] =
            Timed(query.scenario.max_workspace_bytes >= 256 << 20 ? 51 : 75);
      });
  EXPECT_EQ(report.comparisons[3].scenario.max_workspace_bytes, 1024 << 20);
  EXPECT_EQ(report.advice.back().finding,
            "Leave 256.0 MiB of GPU memory free for workspace: only 64.0 MiB "
            "would add 25% to convolution time.");
  EXPECT_THAT(ReportText(report, {}), AllOf(HasSubstr("up to 256.0 MiB"),
                                            Not(HasSubstr("up to 1.0 GiB"))));
}

TEST(ReportRendering, UsersTextStaysText) {
  const std::string name = "<script>&\x1b[2J";
  Report report = ReportOn(kTwoLayers, {Timed(50), Timed(0)});
  report.layers[0].name = report.unanswered[0].layer =
      report.unanswered[0].why = name;
  ReportSubject subject = {name};
  subject.device.set_name(name);
  EXPECT_THAT(ReportHtml(report, subject),
              AllOf(HasSubstr("&lt;script&gt;&amp;"), HasSubstr("<svg>"),
                    Not(HasSubstr("<script")), Not(HasSubstr("\x1b")),
                    Not(HasSubstr("://")), Not(HasSubstr("nan%"))));
  EXPECT_THAT(ReportText(report, subject),
              AllOf(HasSubstr("<script>&"), Not(HasSubstr("\x1b"))));
}

TEST(ReportFigures, EachCaseWeighsAsOftenAsAStepRunsIt) {
  const Report report = ReportOn(
      "name,dtype,input,out_channels,kernel,pass,count\n"
      "stem,f16,2x3x9x9,8,3,fwd,1\nblock,f16,2x8x9x9,8,3,fwd,9\n",
      {Timed(100, 300), Timed(100, 100)},
      InOtherLayout({Timed(100), Timed(50)}));
  EXPECT_EQ(report.time_us, 1000);
  EXPECT_EQ(report.layers[0].name, "block");
  EXPECT_EQ(CountText(report.layers[0]), "9");
  EXPECT_THAT(Findings(report),
              ElementsAre(HasSubstr("heuristic, would save 17%"),
                          HasSubstr("Channels last would save 45%")));
  EXPECT_THAT(report.notes, Not(Contains(HasSubstr("counts once"))));
}

TEST(ReportFigures, ARewriteCountsAndIsShownWithItsGain) {
  v1::Decision rewritten = Timed(90, 120, 1 << 20);
  *rewritten.mutable_rewrite() = Parse<v1::Candidate>(
      "choice { rewrite { recipe { merge: 4 } } } timing { time_us: 30 } "
      "workspace_bytes: 2097152");
  const Report report = ReportOn(kTwoLayers, {rewritten, Timed(70, 70)});
  EXPECT_EQ(report.time_us, 100);
  EXPECT_EQ(report.peak_workspace_bytes, 2 << 20);
  EXPECT_STREQ(report.comparisons[1].scenario.Id(), "no_rewrites");
  EXPECT_EQ(report.comparisons[1].total.scenario_us, 160);
  ASSERT_EQ(GainingPasses(report).size(), 1);
  EXPECT_EQ(GainingPasses(report)[0].saved_us(), 90);
  for (const std::string& form :
       {ReportText(report, {}), ReportHtml(report, {})}) {
    EXPECT_THAT(form, AllOf(HasSubstr("rewrite: merge 4 groups, channels last "
                                      "(3.00x the plain kernel)"),
                            HasSubstr("100 µs tuned, a gain of 1.90x")));
  }
}

TEST(ReportFigures, NoGainIsPromisedWherePyTorchBypassesCudnn) {
  const std::string header =
      "name,dtype,layout,input,out_channels,kernel,pass,groups\n";
  const Report report =
      ReportOn(header +
                   "depthwise,f16,nchw,2x8x9x9,8,3,fwd,8\npointwise,f16,nchw,"
                   "2x8x9x9,8,1,fwd,1\n",
               {Timed(300, 900), Timed(100, 101)},
               InOtherLayout({Timed(10), Timed(20)}));
  EXPECT_EQ(report.comparisons[0].total.scenario_us, 401);
  EXPECT_EQ(GainText(report.layers[0].heuristic), "-");
  EXPECT_THAT(GainingPasses(report), IsEmpty());
  EXPECT_THAT(Findings(report),
              ElementsAre(HasSubstr("Channels last would save 20%")));
  EXPECT_THAT(
      report.notes,
      Contains(HasSubstr("1 case is depthwise and channels first. PyTorch runs "
                         "most such layers without cuDNN")));

  const std::string alone = header + "depthwise,f16,nchw,2x8x9x9,8,3,fwd,8\n";
  EXPECT_THAT(Findings(ReportOn(alone, {Timed(300, 900)})),
              ElementsAre(HasSubstr("Try channels last")));

  const std::string last = header + "depthwise,f16,nhwc,2x8x9x9,8,3,fwd,8\n";
  EXPECT_THAT(ProbedBesideWorkspace(last), ElementsAre("deterministic"));
  EXPECT_EQ(GainText(ReportOn(last, {Timed(300, 900)}).layers[0].heuristic),
            "3.00x");
}

TEST(ReportFigures, SaysThatAChannelsFirstListMayLackDepthwiseLayers) {
  const auto notes = [](const std::string& row) {
    return ReportOn(row + ",8,1,fwd\n", {Timed(50)}).notes;
  };
  const auto says_so = Contains(HasSubstr("lacks most depthwise layers"));
  EXPECT_THAT(notes("a,f16,nchw,2x8x9x9"), says_so);
  EXPECT_THAT(notes("a,f16,nhwc,2x8x9x9"), Not(says_so));
  EXPECT_THAT(notes("a,f16,nchw,2x8x1x1"), Not(says_so));
  EXPECT_THAT(notes("a,f16,nchw,2x8x9"), Not(says_so));
}

TEST(ReportRendering, TheOtherLayoutHasATileOnlyIfItMatters) {
  const auto page = [](double other_us) {
    return ReportHtml(ReportOn(kTwoLayers, {Timed(50), Timed(50)},
                               InOtherLayout({Timed(50), Timed(other_us)})),
                      {});
  };
  EXPECT_THAT(page(40), HasSubstr("<small>Channels last"));
  EXPECT_THAT(page(49), Not(HasSubstr("<small>Channels last")));
}

TEST(ReportRendering, ShapesStandBesideNamesAndNothingIsEmpty) {
  const Report report = ReportOn(kTwoLayers, {Timed(50), Timed(50)},
                                 InOtherLayout({Timed(0), Timed(0)}));
  EXPECT_THAT(ReportText(report, {}),
              HasSubstr("  a\n      f16 nchw 2x8x9x9x9 -> 8, kernel 3\n"));
  EXPECT_THAT(
      ReportHtml(report, {}),
      AllOf(HasSubstr("a<small>f16 nchw 2x8x9x9x9 -&gt; 8"),
            Not(HasSubstr("<small>Gain over")),
            Not(HasSubstr("<small>Channels last")),
            Not(HasSubstr("Largest workspace")), Not(HasSubstr("Other layout")),
            Not(HasSubstr("What tuning gains"))));
}

TEST(ReportRendering, ChartsWhatJobsHaveSavedIfAnything) {
  const Report report = ReportOn(kTwoLayers, {Timed(5, 5), Timed(5, 5)});
  EXPECT_THAT(ReportHtml(report, {}), Not(HasSubstr("What jobs have saved")));
  const ReportSubject subject = {
      .saved_by_day = {Parse<v1::Saving>(
          "label: '2026-01-31' served_seconds: 10 heuristic_seconds: 40")}};
  EXPECT_THAT(
      ReportHtml(report, subject),
      AllOf(HasSubstr("<th>2026-01-31</th>"),
            HasSubstr(R"(class="save" x="25.00%" y="3" width="75.00%")"),
            HasSubstr("<td>30.0 s</td>")));
}

TEST(ReportRendering, CasesThatALimitExcludesShareOneSentence) {
  const Report report = ReportOn(
      kTwoLayers, {Timed(5, 5, 9), Timed(5, 5, 8)}, [](ScenarioQuery& query) {
        if (query.scenario.kind != Scenario::kWorkspace) return;
        query.decisions = {Timed(0), Timed(0)};
        query.decisions[0].set_message("none fits; 9 B would do");
        query.decisions[1].set_message("none fits; 8 B would do");
      });
  EXPECT_THAT(LeftOutTexts(report),
              ElementsAre("No workspace: a fwd; b fwd (none fits)"));
}

}  // namespace
}  // namespace tunerd::ctl
