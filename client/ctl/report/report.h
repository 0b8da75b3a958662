// The report on a problem list, computed from the daemon's decisions alone. No
// I/O here. Times are microseconds of GPU time in one step: those of what a job
// would run, rewrites included, multiplied by each case's count.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "conv/list/columns.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd::ctl {

// Another way to run the list.
struct Scenario {
  enum Kind {
    kHeuristic,
    kChannelsLast,
    kChannelsFirst,
    kDeterministic,
    kNoTf32,
    kWorkspace,
    kNoRewrites
  };

  Kind kind = kHeuristic;
  uint64_t max_workspace_bytes = 0;  // For kWorkspace.

  bool changes_layout() const {
    return kind == kChannelsLast || kind == kChannelsFirst;
  }
  // For scripts: "channels_last".
  const char* Id() const;
  // For people: "Workspace up to 64.0 MiB".
  std::string Label() const;
};

// What to ask the daemon about a scenario, and what it answered.
struct ScenarioQuery {
  Scenario scenario;
  std::vector<Case> cases;  // One for each of the list's.
  v1::Constraints constraints;
  std::vector<v1::Decision> decisions;  // For the caller to fill in.
};

// The scenarios that could matter to `cases`. Those that change the layout hold
// new problems, which need tuning.
std::vector<ScenarioQuery> PlanScenarios(absl::Span<const Case> cases);

// The same cases' time as listed and tuned, and in a scenario.
struct TimePair {
  double tuned_us = 0;
  double scenario_us = 0;
  size_t cases = 0;

  // 0.25 if the scenario takes a quarter longer; 0 without cases.
  double Change() const { return cases > 0 ? scenario_us / tuned_us - 1 : 0; }
};

struct LeftOut {
  std::string layer;
  v1::Pass pass;
  std::string why;
};

struct Comparison {
  Scenario scenario;
  TimePair total;
  // Those that have a time as listed and none in the scenario.
  std::vector<LeftOut> left_out;
};

// One pass of one layer. All is zero if the list lacks it.
struct PassTime {
  int64_t count = 0;
  double time_us = 0;
  double plain_us = 0;      // Without its rewrite.
  double heuristic_us = 0;  // 0 if no gain can be stated.
  std::string rewrite;      // In words; empty if it has none.
};

struct LayerTime {
  std::string name;  // May be empty.
  std::string shape;
  std::array<PassTime, 3> passes;  // In the order of kReportPasses.
  double time_us = 0;
  TimePair heuristic;
  TimePair other_layout;

  // The name, or else the shape.
  const std::string& title() const { return name.empty() ? shape : name; }
};

inline constexpr std::array kReportPasses = {v1::PASS_FWD, v1::PASS_DGRAD,
                                             v1::PASS_WGRAD};

struct Advice {
  Scenario scenario;
  std::string finding;  // A sentence.
  std::string action;   // What to type for it, if anything.
  bool saves = false;   // Acting on it makes the job faster.
};

struct Report {
  size_t cases = 0;  // Those with a time, which all else is about.
  double time_us = 0;
  uint64_t peak_workspace_bytes = 0;
  std::vector<LayerTime> layers;  // Slowest first.
  std::vector<LeftOut> unanswered;
  std::vector<Comparison> comparisons;  // The heuristic's is first.
  std::vector<std::string> notes;       // What the figures do not say.
  std::vector<Advice> advice;           // Savings first.
};

// `decisions` are the unconstrained ones, one for each case. No case may have a
// count of 0.
Report ComputeReport(absl::Span<const Case> cases,
                     absl::Span<const v1::Decision> decisions,
                     absl::Span<const ScenarioQuery> queries);

}  // namespace tunerd::ctl
