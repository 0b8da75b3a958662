#include "client/ctl/report/report.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "client/ctl/output/console.h"
#include "client/ctl/output/results.h"
#include "client/ctl/output/tables.h"
#include "client/ctl/report/advice.h"
#include "conv/choice.h"
#include "conv/key.h"

namespace tunerd::ctl {
namespace {

constexpr uint64_t kWorkspaceLimits[] = {4096ULL << 20, 1024 << 20, 256 << 20,
                                         64 << 20,      16 << 20,   0};

// The time that `c` adds to a step if it runs `candidate`.
double StepUs(const Case& c, const v1::Candidate& candidate) {
  return static_cast<double>(c.count) * candidate.timing().time_us();
}

// Converts the layers to `layout` where possible. False if no problem changes.
// A depthwise layer stays, because one side of its comparison would be unknown.
bool MoveToLayout(v1::Layout layout, std::vector<Case>& cases) {
  bool changed = false;
  for (Case& c : cases) {
    if (IsDepthwise(c.layer) ||
        (layout == v1::LAYOUT_NHWC && !HasChannelsLast(c.layer)))
      continue;
    Layer layer = c.layer;
    layer.layout = layout;
    // This fails for a layer with strides of its own, which stays as it is.
    const absl::StatusOr<v1::Problem> problem = ToProblem(layer);
    if (!problem.ok()) continue;
    changed |= ProblemKey(*problem) != ProblemKey(c.problem);
    c = {c.name, *problem, layer, c.count};
  }
  return changed;
}

LeftOut Omission(const Case& c, const v1::Decision& decision) {
  return {c.name.empty() ? DescribeLayer(c) : c.name, c.layer.pass,
          decision.has_pick() ? "not timed" : WhyUnanswered(decision)};
}

void AddCase(double tuned_us, double scenario_us, TimePair& pair) {
  pair.tuned_us += tuned_us;
  pair.scenario_us += scenario_us;
  ++pair.cases;
}

class ReportBuilder {
 public:
  ReportBuilder(absl::Span<const Case> cases,
                absl::Span<const v1::Decision> decisions)
      : cases_(cases), decisions_(decisions) {
    for (size_t i = 0; i < cases.size(); ++i) {
      if (StepUs(cases[i], decisions[i].pick()) > 0) {
        AddTimedCase(i);
      } else {
        report_.unanswered.push_back(Omission(cases[i], decisions[i]));
      }
    }
    report_.cases = timed_.size();
  }

  void CompareHeuristic() {
    AddComparison(
        {Scenario::kHeuristic}, decisions_, [this](const TimedCase& timed) {
          const double us =
              StepUs(cases_[timed.index], decisions_[timed.index].baseline());
          LayerTime& layer = report_.layers[timed.layer];
          if (us > 0) AddCase(timed.tuned_us, us, layer.heuristic);
          PassOf(cases_[timed.index], layer).heuristic_us += us;
          return us;
        });
  }

  void CompareWithoutRewrites() {
    if (!any_rewrite_) return;
    AddComparison(
        {Scenario::kNoRewrites}, decisions_, [this](const TimedCase& timed) {
          return StepUs(cases_[timed.index], decisions_[timed.index].pick());
        });
  }

  void Compare(const ScenarioQuery& query) {
    const Scenario& scenario = query.scenario;
    if (scenario.kind == Scenario::kWorkspace &&
        scenario.max_workspace_bytes >= report_.peak_workspace_bytes) {
      return;
    }
    AddComparison(scenario, query.decisions, [&](const TimedCase& timed) {
      const Case& c = cases_[timed.index];
      const double us = StepUs(c, Served(query.decisions[timed.index]));
      if (us > 0 && query.cases[timed.index].layer.layout != c.layer.layout) {
        AddCase(timed.tuned_us, us, report_.layers[timed.layer].other_layout);
      }
      return us;
    });
  }

  Report Finish() && {
    std::ranges::stable_sort(report_.layers, std::greater(),
                             &LayerTime::time_us);
    return std::move(report_);
  }

 private:
  struct TimedCase {
    size_t index;
    size_t layer;
    double tuned_us;
  };

  static PassTime& PassOf(const Case& c, LayerTime& layer) {
    return layer.passes.at(c.layer.pass - v1::PASS_FWD);
  }

  void AddTimedCase(size_t index) {
    const Case& c = cases_[index];
    const v1::Candidate& plain = decisions_[index].pick();
    const v1::Candidate& served =
        BypassesCudnn(c.layer) ? plain : Served(decisions_[index]);
    const auto [place, is_new] =
        places_.emplace(DescribeLayer(c), report_.layers.size());
    if (is_new) {
      report_.layers.push_back(
          {c.name, DescribeLayer({"", c.problem, c.layer})});
    }
    const double us = StepUs(c, served);
    LayerTime& layer = report_.layers[place->second];
    PassTime& pass = PassOf(c, layer);
    pass.count += c.count;
    pass.time_us += us;
    pass.plain_us += StepUs(c, plain);
    if (IsRewrite(served.choice())) {
      pass.rewrite = RewriteWords(served.choice());
      any_rewrite_ = true;
    }
    layer.time_us += us;
    report_.time_us += us;
    timed_.push_back({index, place->second, us});
    // Its time in PyTorch is unknown, so it counts as unchanged everywhere.
    if (BypassesCudnn(c.layer)) return;
    // A rewrite runs behind the plain kernel's plan, and needs room for either.
    report_.peak_workspace_bytes =
        std::max({report_.peak_workspace_bytes, plain.workspace_bytes(),
                  served.workspace_bytes()});
  }

  // `measure` gives a case's time in the scenario. If that is 0, its decision
  // says why.
  void AddComparison(const Scenario& scenario,
                     absl::Span<const v1::Decision> decisions,
                     absl::FunctionRef<double(const TimedCase&)> measure) {
    Comparison& comparison =
        report_.comparisons.emplace_back(Comparison{scenario});
    for (const TimedCase& timed : timed_) {
      const Case& c = cases_[timed.index];
      const double us =
          BypassesCudnn(c.layer) ? timed.tuned_us : measure(timed);
      if (us > 0) {
        AddCase(timed.tuned_us, us, comparison.total);
      } else {
        comparison.left_out.push_back(Omission(c, decisions[timed.index]));
      }
    }
  }

  const absl::Span<const Case> cases_;
  const absl::Span<const v1::Decision> decisions_;
  absl::flat_hash_map<std::string, size_t> places_;  // Of layers, in report_.
  std::vector<TimedCase> timed_;
  bool any_rewrite_ = false;
  Report report_;
};

std::vector<std::string> Caveats(absl::Span<const Case> cases,
                                 absl::Span<const v1::Decision> decisions,
                                 absl::Span<const ScenarioQuery> queries) {
  std::vector<std::string> notes = {
      "Only the convolutions' GPU time is counted, so confirm a saving on a "
      "whole step."};
  if (std::ranges::all_of(cases, [](const Case& c) { return c.count == 1; })) {
    notes.emplace_back(
        "Each row of the list counts once. If the model runs some more often, "
        "say so in a count column.");
  }
  const auto add = [&notes](size_t count, absl::string_view text) {
    if (count == 0) return;
    notes.push_back(absl::StrCat(Counted(count, "case is", "cases are"), text));
  };
  add(std::ranges::count_if(cases, std::not_fn(HasChannelsLast), &Case::layer),
      " 1D, for which PyTorch has no channels-last format.");
  add(std::ranges::count_if(cases, BypassesCudnn, &Case::layer),
      " depthwise and channels first. PyTorch runs most such layers without "
      "cuDNN, where tunerd gains nothing. The times shown are cuDNN's, and "
      "count as unchanged in every comparison. In channels last they would go "
      "to cuDNN: time a whole step in both layouts.");
  if (std::ranges::any_of(cases, MayHaveUnseenNeighbour, &Case::layer) &&
      std::ranges::none_of(cases, IsDepthwise, &Case::layer)) {
    notes.emplace_back(
        "A list from --save-shapes lacks most depthwise layers that are "
        "channels first, as PyTorch runs them without cuDNN. If the model has "
        "any, try channels last; tunerd.layers lists them.");
  }
  add(std::ranges::count_if(cases,
                            [](const Case& c) {
                              return IsDepthwise(c.layer) &&
                                     !BypassesCudnn(c.layer);
                            }),
      " depthwise, and counted as unchanged in channels first, where PyTorch "
      "runs most such layers without cuDNN.");
  add(std::ranges::count(decisions, v1::OUTCOME_PINNED, &v1::Decision::outcome),
      " pinned, and counted with the pinned kernel.");
  size_t provisional = 0;
  for (size_t i = 0; i < cases.size(); ++i) {
    provisional +=
        decisions[i].provisional() != v1::PROVISIONAL_UNSPECIFIED ||
        std::ranges::any_of(queries, [i](const ScenarioQuery& query) {
          return query.decisions[i].provisional() !=
                 v1::PROVISIONAL_UNSPECIFIED;
        });
  }
  add(provisional,
      " provisional: measured on a busy or full GPU, or cut short. Repeat the "
      "report on an idle one.");
  return notes;
}

}  // namespace

const char* Scenario::Id() const {
  constexpr const char* kIds[] = {
      "heuristic", "channels_last", "channels_first", "deterministic",
      "no_tf32",   "max_workspace", "no_rewrites"};
  return kIds[kind];
}

std::string Scenario::Label() const {
  constexpr const char* kLabels[] = {
      "cuDNN's heuristic", "Channels last", "Channels first", "Determinism",
      "No TF32",           "No workspace",  "No rewrites"};
  if (max_workspace_bytes == 0) return kLabels[kind];
  return "Workspace up to " + FormatBytes(max_workspace_bytes);
}

std::vector<ScenarioQuery> PlanScenarios(absl::Span<const Case> cases) {
  ScenarioQuery plain = {.cases = {cases.begin(), cases.end()}};
  plain.constraints.set_allow_f32_compute(true);
  std::vector<ScenarioQuery> queries;
  const auto add = [&](Scenario scenario) -> ScenarioQuery& {
    queries.push_back(plain);
    queries.back().scenario = scenario;
    return queries.back();
  };
  if (!MoveToLayout(v1::LAYOUT_NHWC, add({Scenario::kChannelsLast}).cases)) {
    queries.pop_back();
  }
  if (!MoveToLayout(v1::LAYOUT_NCHW, add({Scenario::kChannelsFirst}).cases)) {
    queries.pop_back();
  }
  add({Scenario::kDeterministic}).constraints.set_deterministic(true);
  if (std::ranges::any_of(cases, [](const Case& c) {
        return c.layer.dtype == v1::DATA_TYPE_F32;
      })) {
    add({Scenario::kNoTf32}).constraints.set_no_tf32(true);
  }
  for (const uint64_t limit : kWorkspaceLimits) {
    add({Scenario::kWorkspace, limit})
        .constraints.set_max_workspace_bytes(limit);
  }
  return queries;
}

Report ComputeReport(absl::Span<const Case> cases,
                     absl::Span<const v1::Decision> decisions,
                     absl::Span<const ScenarioQuery> queries) {
  ReportBuilder builder(cases, decisions);
  builder.CompareHeuristic();
  builder.CompareWithoutRewrites();
  for (const ScenarioQuery& query : queries) builder.Compare(query);
  Report report = std::move(builder).Finish();
  report.notes = Caveats(cases, decisions, queries);
  report.advice = Advise(report, cases);
  return report;
}

}  // namespace tunerd::ctl
