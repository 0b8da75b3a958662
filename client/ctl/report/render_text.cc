// The report on a terminal.

#include "absl/strings/str_cat.h"
#include "client/ctl/output/tables.h"
#include "client/ctl/output/text_table.h"
#include "client/ctl/report/render.h"
#include "conv/names.h"

namespace tunerd::ctl {
namespace {

constexpr size_t kLayersShown = 20;
constexpr size_t kGainsShown = 10;

// A line below a row, for what is too long for a column.
void AddDetail(const std::string& text, TextTable& table) {
  if (!text.empty()) table.AddLines(Wrapped("      ", text, ", ", 8));
}

std::string LayerTable(const Report& report) {
  TextTable table(">>>>>>>><", {"SHARE", "TIME", "FWD", "DGRAD", "WGRAD",
                                "RUNS", "GAIN", "LAYOUT", "LAYER"});
  const auto shown = absl::MakeSpan(report.layers).subspan(0, kLayersShown);
  double rest_us = report.time_us;
  for (const LayerTime& layer : shown) {
    table.AddRow({ShareText(layer.time_us / report.time_us),
                  TimeText(layer.time_us), TimeText(layer.passes[0].time_us),
                  TimeText(layer.passes[1].time_us),
                  TimeText(layer.passes[2].time_us), CountText(layer),
                  GainText(layer.heuristic), ChangeText(layer.other_layout),
                  layer.name});
    AddDetail(layer.shape, table);
    rest_us -= layer.time_us;
  }
  if (const size_t rest = report.layers.size() - shown.size(); rest > 0) {
    table.AddRow({ShareText(rest_us / report.time_us), TimeText(rest_us), "",
                  "", "", "", "", "", Counted(rest, "other", "others")});
  }
  return table.Text() +
         "  Times are for all RUNS of a step. GAIN: over cuDNN's heuristic.\n"
         "  LAYOUT: the change in the other layout.\n";
}

std::string GainSection(const Report& report) {
  const std::vector<PassGain> gains = GainingPasses(report);
  TextTable table(">>>><<",
                  {"SAVED", "HEURISTIC", "TUNED", "GAIN", "PASS", "LAYER"});
  double rest_us = 0;
  for (size_t i = 0; i < gains.size(); ++i) {
    if (i >= kGainsShown) {
      rest_us += gains[i].saved_us();
      continue;
    }
    const auto& [layer, pass, time] = gains[i];
    table.AddRow({TimeText(gains[i].saved_us()), TimeText(time->heuristic_us),
                  TimeText(time->time_us), HeuristicGainText(*time), Name(pass),
                  layer->title()});
    if (!layer->name.empty()) AddDetail(layer->shape, table);
    AddDetail(RewriteText(*time), table);
  }
  if (gains.size() > kGainsShown) {
    table.AddRow({TimeText(rest_us), "", "", "", "",
                  Counted(gains.size() - kGainsShown, "other", "others")});
  }
  std::string text = gains.empty() ? "" : table.Text();
  if (const std::string total = TotalGainText(report); !total.empty()) {
    text += Wrapped("  ", total, " ", 4);
  }
  return text.empty() ? "" : "\nWhat tuning gains\n" + text;
}

std::string ComparisonTable(const Report& report) {
  TextTable table("<>>>>", {"WITH", "TIME", "AGAINST", "CHANGE", "CASES"});
  const std::vector<const Comparison*> shown = ComparisonsToShow(report);
  if (shown.empty()) return "";
  for (const Comparison* comparison : shown) {
    const auto& [scenario, total, left_out] = *comparison;
    table.AddRow({scenario.Label(), TimeText(total.scenario_us),
                  TimeText(total.tuned_us), ChangeText(total),
                  absl::StrCat(total.cases)});
  }
  return "\nWhat would change it\n" + table.Text();
}

std::string Bullets(absl::string_view heading,
                    const std::vector<std::string>& items) {
  if (items.empty()) return "";
  std::string text = absl::StrCat("\n", heading, "\n");
  for (const std::string& item : items) text += Wrapped("  - ", item, " ", 4);
  return text;
}

}  // namespace

std::string ReportText(const Report& report, const ReportSubject& subject) {
  std::string text =
      absl::StrCat(DescribeSetup(subject.device, subject.cudnn), "\n",
                   Counted(report.cases, "case", "cases"), " of ",
                   Counted(report.layers.size(), "layer", "layers"), ": ",
                   TimeText(report.time_us), " a step with tuned kernels\n",
                   "\nWhere the time goes\n", LayerTable(report),
                   GainSection(report), ComparisonTable(report),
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

}  // namespace tunerd::ctl
