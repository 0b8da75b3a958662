// The report's figures and advice, and its renderings.

#include "client/ctl/report/report.h"

#include <functional>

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

std::vector<Case> CasesOf(const std::string& rows) {
  return ParseProblemList("name,dtype,layout,input,out_channels,kernel,pass\n" +
                          rows)
      .value()
      .cases;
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
  EXPECT_THAT(report.layers[0].pass_us, ElementsAre(10, 20, 30));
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

TEST(ReportAdvice, ALayoutIsKeptUnlessTheOtherIsClearlyFaster) {
  for (const double other_us : {49.0, 80.0}) {
    const Report report = ReportOn(kTwoLayers, {Timed(50), Timed(50)},
                                   InOtherLayout({Timed(50), Timed(other_us)}));
    EXPECT_THAT(Findings(report), Contains(HasSubstr("Keep the layout")));
    EXPECT_FALSE(report.advice[0].saves);
  }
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
      kTwoLayers, {Timed(50, 0, 2 << 20), Timed(50, 0, 500 << 20)},
      [](ScenarioQuery& query) {
        if (query.scenario.kind != Scenario::kWorkspace) return;
        query.decisions[1] =
            Timed(query.scenario.max_workspace_bytes >= 64 << 20 ? 51 : 75);
      });
  EXPECT_EQ(report.comparisons[3].scenario.max_workspace_bytes, 256 << 20);
  EXPECT_EQ(report.advice.back().finding,
            "Leave 64.0 MiB of GPU memory free for workspace: only 16.0 MiB "
            "would add 25% to convolution time.");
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

}  // namespace
}  // namespace tunerd::ctl
