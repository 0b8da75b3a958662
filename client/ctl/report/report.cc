#include "client/ctl/report/report.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "client/ctl/output/console.h"
#include "client/ctl/output/results.h"
#include "client/ctl/output/tables.h"
#include "client/ctl/report/advice.h"
#include "conv/key.h"

namespace tunerd::ctl {
namespace {

constexpr uint64_t kWorkspaceLimits[] = {4096ULL << 20, 1024 << 20, 256 << 20,
                                         64 << 20,      16 << 20,   0};

double TimeUs(const v1::Candidate& candidate) {
  return candidate.timing().time_us();
}

// PyTorch has no channels-last format for 1D.
bool HasChannelsLast(const Case& c) { return c.layer.input.size() > 3; }

// Converts the layers to `layout` where possible. False if no problem changes.
bool MoveToLayout(v1::Layout layout, std::vector<Case>& cases) {
  bool changed = false;
  for (Case& c : cases) {
    if (layout == v1::LAYOUT_NHWC && !HasChannelsLast(c)) continue;
    Layer layer = c.layer;
    layer.layout = layout;
    // This fails for a layer with strides of its own, which stays as it is.
    const absl::StatusOr<v1::Problem> problem = ToProblem(layer);
    if (!problem.ok()) continue;
    changed |= ProblemKey(*problem) != ProblemKey(c.problem);
    c = {c.name, *problem, layer};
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
    absl::flat_hash_map<std::string, size_t> places;
    for (size_t i = 0; i < cases.size(); ++i) {
      const Case& c = cases[i];
      const v1::Candidate& pick = decisions[i].pick();
      if (TimeUs(pick) <= 0) {
        report_.unanswered.push_back(Omission(c, decisions[i]));
        continue;
      }
      const auto [place, is_new] =
          places.emplace(DescribeLayer(c), report_.layers.size());
      if (is_new) {
        report_.layers.push_back(
            {c.name, DescribeLayer({"", c.problem, c.layer})});
      }
      LayerTime& layer = report_.layers[place->second];
      layer.pass_us.at(c.layer.pass - v1::PASS_FWD) += TimeUs(pick);
      layer.time_us += TimeUs(pick);
      report_.time_us += TimeUs(pick);
      report_.peak_workspace_bytes =
          std::max(report_.peak_workspace_bytes, pick.workspace_bytes());
      timed_.push_back({i, place->second, TimeUs(pick)});
    }
    report_.cases = timed_.size();
  }

  void CompareHeuristic() {
    Comparison& comparison = report_.comparisons.emplace_back();
    for (const auto& [i, layer, tuned_us] : timed_) {
      const double us = TimeUs(decisions_[i].baseline());
      if (us <= 0) {
        comparison.left_out.push_back(Omission(cases_[i], decisions_[i]));
        continue;
      }
      AddCase(tuned_us, us, comparison.total);
      AddCase(tuned_us, us, report_.layers[layer].heuristic);
    }
  }

  void Compare(const ScenarioQuery& query) {
    const Scenario& scenario = query.scenario;
    if (scenario.kind == Scenario::kWorkspace &&
        scenario.max_workspace_bytes >= report_.peak_workspace_bytes) {
      return;
    }
    Comparison comparison = {scenario};
    for (const auto& [i, layer, tuned_us] : timed_) {
      const double us = TimeUs(query.decisions[i].pick());
      if (us <= 0) {
        comparison.left_out.push_back(Omission(cases_[i], query.decisions[i]));
        continue;
      }
      AddCase(tuned_us, us, comparison.total);
      if (query.cases[i].layer.layout != cases_[i].layer.layout) {
        AddCase(tuned_us, us, report_.layers[layer].other_layout);
      }
    }
    report_.comparisons.push_back(std::move(comparison));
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

  const absl::Span<const Case> cases_;
  const absl::Span<const v1::Decision> decisions_;
  std::vector<TimedCase> timed_;
  Report report_;
};

std::vector<std::string> Caveats(absl::Span<const Case> cases,
                                 absl::Span<const v1::Decision> decisions,
                                 absl::Span<const ScenarioQuery> queries) {
  std::vector<std::string> notes = {
      "Each row of the list counts once, however often the model runs it. Only "
      "the convolutions' GPU time is counted, so confirm a saving on a whole "
      "step."};
  const auto add = [&notes](size_t count, absl::string_view text) {
    if (count == 0) return;
    notes.push_back(absl::StrCat(Counted(count, "case is", "cases are"), text));
  };
  add(std::ranges::count_if(cases, std::not_fn(HasChannelsLast)),
      " 1D, for which PyTorch has no channels-last format.");
  add(std::ranges::count_if(cases,
                            [](const Case& c) {
                              return c.layer.groups > 1 &&
                                     c.layer.groups == c.layer.input[1];
                            }),
      " depthwise, which in nchw PyTorch mostly runs without cuDNN.");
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
  constexpr const char* kIds[] = {"heuristic",      "channels_last",
                                  "channels_first", "deterministic",
                                  "no_tf32",        "max_workspace"};
  return kIds[kind];
}

std::string Scenario::Label() const {
  constexpr const char* kLabels[] = {"cuDNN's heuristic", "Channels last",
                                     "Channels first",    "Determinism",
                                     "No TF32",           "No workspace"};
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
  for (const ScenarioQuery& query : queries) builder.Compare(query);
  Report report = std::move(builder).Finish();
  report.notes = Caveats(cases, decisions, queries);
  report.advice = Advise(report, cases);
  return report;
}

}  // namespace tunerd::ctl
