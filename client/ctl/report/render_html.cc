// The report as a web page. Each chart is a table with an SVG in every row, so
// that the browser lays out the labels and the figures can be selected.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "base/units.h"
#include "client/ctl/output/tables.h"
#include "client/ctl/report/advice.h"
#include "client/ctl/report/render.h"
#include "conv/names.h"
#include "conv/savings.h"

namespace tunerd::ctl {
namespace {

constexpr char kPageHead[] = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #fff; --card: #f4f6f8; --ink: #1b232c;
  --dim: #5a6672; --rule: #dde2e7; --save: #0b7a5b; --cost: #bf4a16;
  --fwd: #234f8c; --dgrad: #4f8fd6; --wgrad: #a9cbee; }
@media (prefers-color-scheme: dark) {
  :root { --page: #14181d; --card: #1e252c; --ink: #e6eaee; --dim: #9aa6b2;
    --rule: #313a44; --save: #3fc79c; --cost: #f08c5a; --fwd: #3566ad; } }
body { max-width: 62rem; margin: 0 auto; padding: 2rem 1.25rem 4rem;
  font: 15px/1.5 system-ui, sans-serif; background: var(--page); color: var(--ink);
  overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 1.7rem; line-height: 1.25; }
h2 { margin: 2.4rem 0 .2rem; font-size: 1.15rem; }
p { margin: .2rem 0 .8rem; }
p, small, thead th, .notes { color: var(--dim); }
small { display: block; font-size: .8rem; }
code { font: .85rem ui-monospace, monospace; color: var(--dim); display: block; }
.tiles { display: grid; gap: .75rem; margin-top: 1.4rem;
  grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr)); }
.tiles div { padding: .8rem 1rem; border-radius: 8px; background: var(--card); }
.tiles b { font-size: 1.7rem; line-height: 1.3; }
.advice { margin: .6rem 0; padding: 0; list-style: none; }
.advice li { margin: .5rem 0; padding: .15rem .9rem; border-left: 4px solid var(--rule); }
.advice .saves { border-color: var(--save); font-weight: 600; }
.notes { padding-left: 1.2rem; font-size: .9rem; }
.chart { overflow-x: auto; }
table { width: 100%; border-collapse: collapse;
  font-variant-numeric: tabular-nums; }
th, td { padding: .35rem 0 .35rem 1rem; border-bottom: 1px solid var(--rule);
  text-align: right; white-space: nowrap; font-weight: normal; }
thead th { font-size: .8rem; }
th:first-child { width: 31%; padding-left: 0; text-align: left; white-space: normal; }
tr > :nth-child(2) { width: 36%; text-align: left; }
td svg { display: block; width: 100%; height: 20px; }
th svg { width: 10px; height: 10px; margin-right: .3rem; }
th span { margin-right: .9rem; }
line { stroke: var(--dim); }
.save { color: var(--save); } .cost { color: var(--cost); } .even { color: var(--dim); }
.fwd { color: var(--fwd); } .dgrad { color: var(--dgrad); } .wgrad { color: var(--wgrad); }
rect { fill: currentColor; }
/* A row becomes three lines: its label, its bar and its figures. */
@media (max-width: 46rem) {
  body { padding: 1.25rem .9rem 2.5rem; }
  h1, .tiles b { font-size: 1.35rem; }
  .tiles { display: flex; flex-wrap: wrap; }
  .tiles div { flex: 1 1 6rem; }
  table, thead, tbody { display: block; }
  tr { display: flex; flex-wrap: wrap; padding: .4rem 0; border-bottom: 1px solid var(--rule); }
  th, td { flex: 1 1 2rem; min-width: 0; padding: 0; border: 0; font-size: .85rem; }
  thead th { white-space: normal; overflow-wrap: normal; font-size: .75rem; }
  tr > :nth-child(-n+2) { flex: 0 0 100%; }
  tbody th { font-size: 1rem; }
  thead th:first-child { display: none; } }
</style>
)";

// Bars are cut here, or one would dwarf the rest. The figure beside it is
// exact.
constexpr double kLongestChange = 1.5;

std::string Escaped(absl::string_view text) {
  return absl::StrReplaceAll(Printable(text), {{"&", "&amp;"},
                                               {"<", "&lt;"},
                                               {">", "&gt;"},
                                               {"\"", "&quot;"},
                                               {"'", "&#39;"}});
}

const char* Tone(double change) {
  if (std::abs(change) < kNotableChange) return "even";
  return change < 0 ? "save" : "cost";
}

std::string TonedChange(const TimePair& pair) {
  return absl::StrFormat("<span class=\"%s\">%s</span>", Tone(pair.Change()),
                         ChangeText(pair));
}

// `from` and `width` are shares of the chart's width.
std::string Bar(absl::string_view style, double from, double width,
                absl::string_view tip) {
  return absl::StrFormat(
      R"(<rect class="%s" x="%.2f%%" y="3" width="%.2f%%" height="14">)"
      "<title>%s</title></rect>",
      style, 100 * from, 100 * width, Escaped(tip));
}

std::string LegendKey(absl::string_view style, absl::string_view label) {
  return absl::StrFormat(
      R"(<span><svg><rect class="%s" width="10" height="10"/></svg>%s</span>)",
      style, label);
}

// The arguments of these two are HTML.
std::string ChartRow(absl::string_view label, absl::string_view shapes,
                     const std::vector<std::string>& figures) {
  std::string html =
      absl::StrCat("<tr><th>", label, "</th><td><svg>", shapes, "</svg></td>");
  for (const std::string& figure : figures) {
    absl::StrAppend(&html, "<td>", figure, "</td>");
  }
  return html + "</tr>\n";
}

std::string Chart(const std::vector<std::string>& headings,
                  absl::string_view rows) {
  std::string html = "<div class=\"chart\"><table>\n<thead><tr>";
  for (const std::string& heading : headings) {
    absl::StrAppend(&html, "<th>", heading, "</th>");
  }
  return absl::StrCat(html, "</tr></thead>\n", rows, "</table></div>\n");
}

std::string Tiles(const Report& report) {
  std::string html = "<div class=\"tiles\">\n";
  const auto add = [&html](absl::string_view figure, absl::string_view label) {
    absl::StrAppend(&html, "<div><b>", figure, "</b><small>", Escaped(label),
                    "</small></div>\n");
  };
  add(TimeText(report.time_us), "Convolution time of a step, tuned");
  for (const Comparison* comparison : ComparisonsToShow(report)) {
    const auto& [scenario, total, left_out] = *comparison;
    if (scenario.kind == Scenario::kHeuristic) {
      add(GainText(total), "Gain over cuDNN's heuristic");
    } else if (scenario.changes_layout() &&
               std::abs(total.Change()) >= kNotableChange) {
      add(TonedChange(total), scenario.Label());
    }
  }
  if (report.peak_workspace_bytes > 0) {
    add(FormatBytes(report.peak_workspace_bytes), "Largest workspace");
  }
  return html + "</div>\n";
}

std::string AdviceList(const Report& report) {
  if (report.advice.empty()) return "";
  std::string html = "<h2>Advice</h2>\n<ul class=\"advice\">\n";
  for (const Advice& advice : report.advice) {
    absl::StrAppend(&html, advice.saves ? "<li class=\"saves\">" : "<li>",
                    Escaped(advice.finding));
    if (!advice.action.empty()) {
      absl::StrAppend(&html, "<code>", Escaped(advice.action), "</code>");
    }
    html += "</li>\n";
  }
  return html + "</ul>\n";
}

std::string ComparisonChart(const Report& report) {
  const std::vector<const Comparison*> shown = ComparisonsToShow(report);
  if (shown.empty()) return "";
  double least = -kNotableChange, most = kNotableChange;
  for (const Comparison* comparison : shown) {
    least = std::min(least, comparison->total.Change());
    most = std::clamp(comparison->total.Change(), most, kLongestChange);
  }
  const double zero = -least / (most - least);
  std::string rows;
  for (const Comparison* comparison : shown) {
    const auto& [scenario, total, left_out] = *comparison;
    const double end =
        (std::min(total.Change(), most) - least) / (most - least);
    std::string shapes = Bar(Tone(total.Change()), std::min(zero, end),
                             std::abs(end - zero), ChangeText(total));
    absl::StrAppendFormat(
        &shapes, R"(<line x1="%1$.2f%%" x2="%1$.2f%%" y2="20"/>)", 100 * zero);
    if (total.Change() > most) {
      shapes +=
          R"svg(<line x1="96%" x2="94%" y2="20" style="stroke: var(--page); stroke-width: 4"/>)svg";
    }
    rows += ChartRow(Escaped(scenario.Label()), shapes,
                     {TonedChange(total), TimeText(total.scenario_us),
                      TimeText(total.tuned_us), absl::StrCat(total.cases)});
  }
  return "<h2>What would change it</h2>\n<p>Each against the same cases as "
         "listed, with tuned kernels.</p>\n" +
         Chart({"With", LegendKey("save", "saves") + LegendKey("cost", "costs"),
                "Change", "Time", "Against", "Cases"},
               rows);
}

// A label with smaller lines below it. The arguments are text.
std::string DetailedLabel(const std::string& label,
                          const std::vector<std::string>& details) {
  std::string html = Escaped(label);
  for (const std::string& detail : details) {
    if (!detail.empty())
      absl::StrAppend(&html, "<small>", Escaped(detail), "</small>");
  }
  return html;
}

std::string GainChart(const Report& report) {
  const std::vector<PassGain> gains = GainingPasses(report);
  if (gains.empty()) return "";
  double longest = 0;
  for (const PassGain& gain : gains) {
    longest =
        std::max(longest, gain.time->time_us + std::max(gain.saved_us(), 0.0));
  }
  std::string rows;
  for (const PassGain& gain : gains) {
    const auto& [layer, pass, time] = gain;
    const double tuned = time->time_us / longest;
    rows += ChartRow(
        DetailedLabel(absl::StrCat(layer->name, " ", Name(pass)),
                      {layer->shape, RewriteText(*time)}),
        Bar("even", 0, tuned, TimeText(time->time_us)) +
            Bar("save", tuned, std::max(gain.saved_us(), 0.0) / longest,
                TimeText(gain.saved_us())),
        {TimeText(gain.saved_us()), TimeText(time->heuristic_us),
         TimeText(time->time_us), HeuristicGainText(*time)});
  }
  return absl::StrCat(
      "<h2>What tuning gains</h2>\n<p>", Escaped(TotalGainText(report)),
      "</p>\n",
      Chart({"Pass", LegendKey("even", "tuned") + LegendKey("save", "saved"),
             "Saved", "Heuristic", "Tuned", "Gain"},
            rows));
}

std::string LayerChart(const Report& report) {
  const bool has_other_layout = std::ranges::any_of(
      report.layers,
      [](const LayerTime& layer) { return layer.other_layout.cases > 0; });
  std::string rows;
  for (const LayerTime& layer : report.layers) {
    const double longest = report.layers.front().time_us;
    std::string bars;
    double from = 0;
    for (size_t i = 0; i < kReportPasses.size(); ++i) {
      const std::string& pass = Name(kReportPasses[i]);
      const double us = layer.passes[i].time_us;
      if (us > 0)
        bars += Bar(pass, from, us / longest, pass + " " + TimeText(us));
      from += us / longest;
    }
    std::vector<std::string> figures = {
        TimeText(layer.time_us), ShareText(layer.time_us / report.time_us),
        CountText(layer), GainText(layer.heuristic)};
    if (has_other_layout) figures.push_back(TonedChange(layer.other_layout));
    rows += ChartRow(DetailedLabel(layer.name, {layer.shape}), bars, figures);
  }
  std::string legend;
  for (const v1::Pass pass : kReportPasses) {
    legend += LegendKey(Name(pass), Name(pass));
  }
  std::vector<std::string> headings = {"Layer", legend, "Time",
                                       "Share", "Runs", "Gain"};
  if (has_other_layout) headings.emplace_back("Other layout");
  return "<h2>Where the time goes</h2>\n<p>Slowest layer first, with all its "
         "runs in a step. The gain is "
         "over cuDNN's heuristic.</p>\n" +
         Chart(headings, rows);
}

std::string SavingsChart(const std::vector<v1::Saving>& days) {
  double longest = 0;
  for (const v1::Saving& day : days) {
    longest = std::max(longest, day.heuristic_seconds());
  }
  if (longest == 0) return "";
  std::string rows;
  for (const v1::Saving& day : days) {
    const std::string served = TimeText(1e6 * day.served_seconds());
    const std::string saved = TimeText(1e6 * SavedSeconds(day));
    const double end = day.served_seconds() / longest;
    rows += ChartRow(Escaped(day.label()),
                     Bar("even", 0, end, served) +
                         Bar("save", end, SavedSeconds(day) / longest, saved),
                     {saved, TimeText(1e6 * day.heuristic_seconds()), served});
  }
  return "<h2>What jobs have saved</h2>\n<p>An estimate of the convolutions' "
         "GPU time in the last 30 days, in jobs of any model.</p>\n" +
         Chart({"Day (UTC)",
                LegendKey("even", "served") + LegendKey("save", "saved"),
                "Saved", "Heuristic", "Served"},
               rows);
}

std::string NoteList(absl::string_view heading,
                     const std::vector<std::string>& items) {
  if (items.empty()) return "";
  std::string html =
      absl::StrCat("<h2>", heading, "</h2>\n<ul class=\"notes\">\n");
  for (const std::string& item : items) {
    absl::StrAppend(&html, "<li>", Escaped(item), "</li>\n");
  }
  return html + "</ul>\n";
}

}  // namespace

std::string ReportHtml(const Report& report, const ReportSubject& subject) {
  const std::string title =
      Escaped(subject.list.empty() ? "Convolutions"
                                   : "Convolutions of " + subject.list);
  return absl::StrCat(
      kPageHead, "<title>", title, "</title>\n<h1>", title, "</h1>\n<p>",
      Escaped(DescribeSetup(subject.device, subject.cudnn)), " · ",
      Counted(report.cases, "case", "cases"), " of ",
      Counted(report.layers.size(), "layer", "layers"),
      " · measured by tunerd</p>\n", Tiles(report), AdviceList(report),
      ComparisonChart(report), GainChart(report), LayerChart(report),
      SavingsChart(subject.saved_by_day),
      NoteList("Left out of both sides", LeftOutTexts(report)),
      NoteList("Notes", report.notes), "</html>\n");
}

}  // namespace tunerd::ctl
