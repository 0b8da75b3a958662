// What the terminal's report and the page share.

#include "client/ctl/report/render.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/ctl/output/tables.h"
#include "client/ctl/report/advice.h"
#include "conv/names.h"

namespace tunerd::ctl {
namespace {

void AddLeftOutTexts(const std::string& of, absl::Span<const LeftOut> cases,
                     std::vector<std::string>& texts) {
  std::map<std::string, std::vector<std::string>> by_cause;
  for (const auto& [layer, pass, why] : cases) {
    by_cause[why].push_back(layer + " " + Name(pass));
  }
  constexpr size_t kMostNamed = 6;
  for (auto& [why, names] : by_cause) {
    if (const size_t count = names.size(); count > kMostNamed + 1) {
      names.resize(kMostNamed);
      names.push_back(absl::StrCat("and ", count - kMostNamed, " more"));
    }
    texts.push_back(
        absl::StrCat(of, ": ", absl::StrJoin(names, "; "), " (", why, ")"));
  }
}

bool IsHarmlessLimit(const Comparison& comparison) {
  return comparison.scenario.kind == Scenario::kWorkspace &&
         comparison.left_out.empty() &&
         comparison.total.Change() < kNotableChange;
}

}  // namespace

double PassGain::saved_us() const {
  return (time->heuristic_us > 0 ? time->heuristic_us : time->plain_us) -
         time->time_us;
}

std::string ShareText(double share) {
  return absl::StrFormat("%.1f%%", 100 * share);
}

std::string ChangeText(const TimePair& pair) {
  if (pair.cases == 0) return "-";
  return absl::StrFormat("%+.1f%%", 100 * pair.Change());
}

std::string GainText(const TimePair& pair) {
  return pair.cases > 0 ? absl::StrFormat("%.2fx", 1 + pair.Change()) : "-";
}

std::vector<std::string> LeftOutTexts(const Report& report) {
  std::vector<std::string> texts;
  AddLeftOutTexts("Everywhere", report.unanswered, texts);
  for (const Comparison& comparison : report.comparisons) {
    std::vector<LeftOut> cases = comparison.left_out;
    if (comparison.scenario.kind == Scenario::kWorkspace) {
      // The rest is the workspace that each needs, which would split the group.
      for (LeftOut& c : cases) c.why = c.why.substr(0, c.why.find(';'));
    }
    AddLeftOutTexts(comparison.scenario.Label(), cases, texts);
  }
  return texts;
}

std::string HeuristicGainText(const PassTime& pass) {
  return pass.heuristic_us > 0 ? RatioText(pass.heuristic_us / pass.time_us)
                               : "-";
}

std::string CountText(const LayerTime& layer) {
  std::set<int64_t> counts;
  for (const PassTime& pass : layer.passes) {
    if (pass.count > 0) counts.insert(pass.count);
  }
  if (counts.size() < 2) return absl::StrJoin(counts, "");
  return absl::StrCat(*counts.begin(), "-", *counts.rbegin());
}

std::vector<PassGain> GainingPasses(const Report& report) {
  std::vector<PassGain> gains;
  for (const LayerTime& layer : report.layers) {
    for (size_t i = 0; i < kReportPasses.size(); ++i) {
      const PassTime& pass = layer.passes[i];
      if (!pass.rewrite.empty() ||
          pass.time_us < (1 - kNotableChange) * pass.heuristic_us) {
        gains.push_back({&layer, kReportPasses[i], &pass});
      }
    }
  }
  std::ranges::stable_sort(gains, std::greater(), &PassGain::saved_us);
  return gains;
}

std::string RewriteText(const PassTime& pass) {
  if (pass.rewrite.empty()) return "";
  return absl::StrCat("rewrite: ", pass.rewrite, " (",
                      RatioText(pass.plain_us / pass.time_us),
                      " the plain kernel)");
}

std::string TotalGainText(const Report& report) {
  const TimePair& total = report.comparisons.front().total;
  if (total.cases == 0) return "";
  return absl::StrCat(total.cases == report.cases
                          ? "In all"
                          : "In " + Counted(total.cases, "case", "cases"),
                      ": ", TimeText(total.scenario_us),
                      " with cuDNN's heuristic, ", TimeText(total.tuned_us),
                      " tuned, a gain of ", GainText(total));
}

std::vector<const Comparison*> ComparisonsToShow(const Report& report) {
  std::vector<const Comparison*> shown;
  for (const Comparison& comparison : report.comparisons) {
    if (comparison.total.cases == 0) continue;
    if (!shown.empty() && IsHarmlessLimit(*shown.back()) &&
        IsHarmlessLimit(comparison)) {
      shown.pop_back();
    }
    shown.push_back(&comparison);
  }
  return shown;
}

}  // namespace tunerd::ctl
