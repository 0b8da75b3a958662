// The report on a terminal, and as records.

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/ctl/output/records.h"
#include "client/ctl/output/tables.h"
#include "client/ctl/output/text_table.h"
#include "client/ctl/report/render.h"
#include "conv/names.h"

namespace tunerd::ctl {
namespace {

constexpr size_t kLayersShown = 20;

std::string LayerTable(const Report& report) {
  TextTable table(">>>>>>><", {"SHARE", "TIME", "FWD", "DGRAD", "WGRAD", "GAIN",
                               "LAYOUT", "LAYER"});
  const auto shown = absl::MakeSpan(report.layers).subspan(0, kLayersShown);
  double rest_us = report.time_us;
  for (const LayerTime& layer : shown) {
    table.AddRow({ShareText(layer.time_us / report.time_us),
                  TimeText(layer.time_us), TimeText(layer.pass_us[0]),
                  TimeText(layer.pass_us[1]), TimeText(layer.pass_us[2]),
                  GainText(layer.heuristic), ChangeText(layer.other_layout),
                  layer.title()});
    rest_us -= layer.time_us;
  }
  if (const size_t rest = report.layers.size() - shown.size(); rest > 0) {
    table.AddRow({ShareText(rest_us / report.time_us), TimeText(rest_us), "",
                  "", "", "", "", Counted(rest, "other", "others")});
  }
  return table.Text() +
         "  GAIN: over cuDNN's heuristic. LAYOUT: the change in the other "
         "layout.\n";
}

std::string ComparisonTable(const Report& report) {
  TextTable table("<>>>>", {"WITH", "TIME", "AGAINST", "CHANGE", "CASES"});
  for (const auto& [scenario, total, left_out] : report.comparisons) {
    table.AddRow({scenario.Label(), TimeText(total.scenario_us),
                  TimeText(total.tuned_us), ChangeText(total),
                  absl::StrCat(total.cases)});
  }
  return table.Text();
}

std::string Bullets(absl::string_view heading,
                    const std::vector<std::string>& items) {
  if (items.empty()) return "";
  std::string text = absl::StrCat("\n", heading, "\n");
  for (const std::string& item : items) text += Wrapped("  - ", item, " ", 4);
  return text;
}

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

// One row for scripts. Which fields it has depends on its kind.
struct ReportRow {
  const char* kind = "";
  const Scenario* scenario = nullptr;
  std::string layer;
  v1::Pass pass = v1::PASS_UNSPECIFIED;
  Cell time_us;
  Cell scenario_us;
  Cell cases;
  std::string message;
  std::string action;
};

Record ToRecord(const ReportRow& row, const ReportSubject& subject) {
  const Scenario* scenario = row.scenario;
  const bool limited = scenario && scenario->kind == Scenario::kWorkspace;
  return {
      {"kind", std::string(row.kind)},
      {"gpu", subject.device.name()},
      {"cudnn", FormatCudnn(subject.cudnn)},
      {"scenario", TextCell(scenario ? scenario->Id() : "")},
      {"max_workspace_bytes", limited ? scenario->max_workspace_bytes : Cell()},
      {"layer", TextCell(row.layer)},
      {"pass", TextCell(Name(row.pass))},
      {"time_us", row.time_us},
      {"scenario_us", row.scenario_us},
      {"cases", row.cases},
      {"message", TextCell(row.message)},
      {"action", TextCell(row.action)}};
}

}  // namespace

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
    AddLeftOutTexts(comparison.scenario.Label(), comparison.left_out, texts);
  }
  return texts;
}

std::string ReportText(const Report& report, const ReportSubject& subject) {
  std::string text =
      absl::StrCat(DescribeSetup(subject.device, subject.cudnn), "\n",
                   Counted(report.cases, "case", "cases"), " of ",
                   Counted(report.layers.size(), "layer", "layers"), ": ",
                   TimeText(report.time_us), " with tuned kernels\n",
                   "\nWhere the time goes\n", LayerTable(report),
                   "\nWhat would change it\n", ComparisonTable(report),
                   Bullets("Left out of both sides", LeftOutTexts(report)),
                   Bullets("Notes", report.notes),
                   report.advice.empty() ? "" : "\nAdvice\n");
  for (const Advice& advice : report.advice) {
    text += Wrapped("  - ", advice.finding, " ", 4);
    if (!advice.action.empty())
      text += Wrapped("      ", advice.action, "; ", 6);
  }
  return text;
}

void WriteReportRecords(const Report& report, const ReportSubject& subject,
                        Format format, Console& out) {
  RecordWriter writer(format, ToRecord({}, subject), out);
  const auto write = [&](const ReportRow& row) {
    writer.Write(ToRecord(row, subject));
  };
  const auto write_left_out = [&](const Scenario* scenario,
                                  absl::Span<const LeftOut> cases) {
    for (const auto& [layer, pass, why] : cases) {
      write({.kind = "left_out",
             .scenario = scenario,
             .layer = layer,
             .pass = pass,
             .message = why});
    }
  };
  write({.kind = "total",
         .time_us = report.time_us,
         .cases = uint64_t{report.cases}});
  for (const LayerTime& layer : report.layers) {
    for (size_t i = 0; i < kReportPasses.size(); ++i) {
      if (layer.pass_us[i] == 0) continue;
      write({.kind = "layer",
             .layer = layer.title(),
             .pass = kReportPasses[i],
             .time_us = layer.pass_us[i]});
    }
  }
  write_left_out(nullptr, report.unanswered);
  for (const auto& [scenario, total, left_out] : report.comparisons) {
    write({.kind = "comparison",
           .scenario = &scenario,
           .time_us = total.tuned_us,
           .scenario_us = total.scenario_us,
           .cases = uint64_t{total.cases}});
    write_left_out(&scenario, left_out);
  }
  for (const std::string& note : report.notes) {
    write({.kind = "note", .message = note});
  }
  for (const Advice& advice : report.advice) {
    write({.kind = "advice",
           .scenario = &advice.scenario,
           .message = advice.finding,
           .action = advice.action});
  }
}

}  // namespace tunerd::ctl
