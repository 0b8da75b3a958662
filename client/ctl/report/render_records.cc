// The report for scripts.

#include "client/ctl/output/records.h"
#include "client/ctl/report/render.h"
#include "conv/names.h"

namespace tunerd::ctl {
namespace {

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
  std::string shape;
  Cell count;
  std::string rewrite;
  Cell plain_us;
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
      {"action", TextCell(row.action)},
      {"shape", TextCell(row.shape)},
      {"count", row.count},
      {"rewrite", TextCell(row.rewrite)},
      {"plain_us", row.plain_us}};
}

}  // namespace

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
      const PassTime& pass = layer.passes[i];
      if (pass.count == 0) continue;
      write({.kind = "layer",
             .layer = layer.title(),
             .pass = kReportPasses[i],
             .time_us = pass.time_us,
             .shape = layer.shape,
             .count = pass.count,
             .rewrite = pass.rewrite,
             .plain_us = pass.plain_us});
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
