#include "client/ctl/report/advice.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/units.h"

namespace tunerd::ctl {
namespace {

// A workspace below this is lost in what PyTorch's allocator holds anyway.
constexpr uint64_t kNotableWorkspace = 256 << 20;

std::string WholePercent(double share) {
  return absl::StrFormat("%.0f%%", 100 * std::abs(share));
}

// "would save 38% of convolution time".
std::string Effect(double change) {
  return change < 0
             ? "would save " + WholePercent(change) + " of convolution time"
             : "would add " + WholePercent(change) + " to convolution time";
}

// Ends a sentence about `comparison`, and mentions any cases that it leaves
// out.
std::string Ending(const Comparison& comparison, size_t listed) {
  if (comparison.total.cases == listed) return ".";
  return absl::StrFormat(" (over %d of %d cases).", comparison.total.cases,
                         listed);
}

std::string LayoutAction(Scenario::Kind kind, absl::Span<const Case> cases) {
  std::set<std::string> formats;
  for (const Case& c : cases) {
    if (kind == Scenario::kChannelsFirst) {
      formats.insert("contiguous_format");
    } else if (c.layer.layout == v1::LAYOUT_NCHW && HasChannelsLast(c.layer)) {
      formats.insert(c.layer.input.size() == 5 ? "channels_last_3d"
                                               : "channels_last");
    }
  }
  return absl::StrJoin(formats, "; ", [](std::string* out, const auto& format) {
    absl::StrAppend(out, "model.to(memory_format=torch.", format, ")");
  });
}

// Without the sentence's ending. Empty if there is nothing to act on.
std::optional<Advice> AdviseOn(const Comparison& comparison,
                               absl::Span<const Case> cases) {
  const Scenario& scenario = comparison.scenario;
  const TimePair& total = comparison.total;
  if (total.cases == 0) return std::nullopt;
  if (scenario.kind == Scenario::kHeuristic) {
    const double change = total.tuned_us / total.scenario_us - 1;
    if (std::abs(change) < kNotableChange) return std::nullopt;
    return Advice{
        scenario,
        "Tuned kernels, in place of cuDNN's heuristic, " + Effect(change),
        change < 0 ? "tunerctl run -- python train.py" : "", change < 0};
  }
  if (std::abs(total.Change()) < kNotableChange) return std::nullopt;
  const std::string effect = Effect(total.Change());
  if (scenario.kind == Scenario::kDeterministic) {
    return Advice{scenario, "Determinism " + effect,
                  "torch.backends.cudnn.deterministic = True"};
  }
  if (scenario.kind == Scenario::kNoTf32) {
    return Advice{scenario, "Full f32 precision, without TF32, " + effect,
                  "torch.backends.cudnn.allow_tf32 = False"};
  }
  if (!scenario.changes_layout()) return std::nullopt;
  if (total.Change() < 0) {
    return Advice{scenario, scenario.Label() + " " + effect,
                  LayoutAction(scenario.kind, cases), true};
  }
  return Advice{scenario, absl::StrCat("Keep the layout: channels ",
                                       scenario.kind == Scenario::kChannelsLast
                                           ? "last "
                                           : "first ",
                                       effect)};
}

// PyTorch takes the next kernel when a workspace does not fit, so the advice is
// to leave enough memory free.
std::optional<Advice> AdviseOnWorkspace(const Report& report, size_t listed) {
  uint64_t enough = report.peak_workspace_bytes;
  const Comparison* last = nullptr;
  for (const Comparison& comparison : report.comparisons) {
    if (comparison.scenario.kind != Scenario::kWorkspace) continue;
    last = &comparison;
    if (!last->left_out.empty() || last->total.Change() >= kNotableChange)
      break;
    enough = last->scenario.max_workspace_bytes;
  }
  if (last == nullptr || enough < kNotableWorkspace) return std::nullopt;
  const uint64_t limit = last->scenario.max_workspace_bytes;
  const std::string lead = absl::StrCat(
      "Leave ", FormatBytes(enough), " of GPU memory free for workspace: ",
      limit > 0 ? "only " + FormatBytes(limit) : "none", " ");
  if (last->left_out.empty()) {
    return Advice{last->scenario,
                  lead + Effect(last->total.Change()) + Ending(*last, listed)};
  }
  return Advice{last->scenario,
                absl::StrFormat("%swould leave %d of %d cases without a "
                                "verified kernel.",
                                lead, last->left_out.size(), listed)};
}

// No comparison can show this saving, since PyTorch's own kernels are not
// timed.
std::optional<Advice> AdviseOnDepthwise(absl::Span<const Advice> given,
                                        absl::Span<const Case> cases) {
  const auto bypasses = [](const Case& c) {
    return BypassesCudnn(c.layer) && HasChannelsLast(c.layer);
  };
  const auto says_so = [](const Advice& advice) {
    return advice.saves && advice.scenario.kind == Scenario::kChannelsLast;
  };
  if (std::ranges::none_of(cases, bypasses) ||
      std::ranges::any_of(given, says_so))
    return std::nullopt;
  return Advice{.scenario = {.kind = Scenario::kChannelsLast},
                .finding =
                    "Try channels last, in which PyTorch runs depthwise layers "
                    "with cuDNN.",
                .action = LayoutAction(Scenario::kChannelsLast, cases),
                .saves = true};
}

}  // namespace

std::vector<Advice> Advise(const Report& report, absl::Span<const Case> cases) {
  std::vector<Advice> advice;
  for (const Comparison& comparison : report.comparisons) {
    if (const std::optional<Advice> found = AdviseOn(comparison, cases)) {
      advice.push_back(*found);
      advice.back().finding += Ending(comparison, cases.size());
    }
  }
  if (const auto workspace = AdviseOnWorkspace(report, cases.size())) {
    advice.push_back(*workspace);
  }
  if (const auto depthwise = AdviseOnDepthwise(advice, cases)) {
    advice.push_back(*depthwise);
  }
  std::ranges::stable_partition(advice, &Advice::saves);
  if (report.cases > 0 && std::ranges::none_of(advice, &Advice::saves)) {
    advice.insert(
        advice.begin(),
        {.finding = "Nothing that was compared would save " +
                    WholePercent(kNotableChange) + " of convolution time."});
  }
  return advice;
}

}  // namespace tunerd::ctl
