#include "client/ctl/results.h"

#include <algorithm>
#include <iterator>

#include "client/ctl/tables.h"
#include "conv/names.h"

namespace tunerd::ctl {
namespace {

Cell TimeCell(const v1::Candidate& candidate) {
  return candidate.has_timing() ? candidate.timing().time_us() : Cell();
}

Record AnswerRecord(v1::Pass pass, const Answer& answer) {
  const v1::Decision& d = answer.decision;
  const v1::Candidate& pick = d.pick();
  const auto if_picked = [&](Cell cell) {
    return d.has_pick() ? cell : Cell();
  };
  const std::optional<double> gain = Gain(d);
  const bool has_cudnn = answer.cudnn.version() != 0;
  return {
      {"gpu", TextCell(answer.device.name())},
      {"cudnn", has_cudnn ? FormatCudnn(answer.cudnn) : Cell()},
      {"outcome", Name(d.outcome())},
      {"choice", if_picked(FormatChoice(pass, pick.choice()))},
      {"time_us", TimeCell(pick)},
      {"baseline_us", TimeCell(d.baseline())},
      {"workspace_bytes", if_picked(pick.workspace_bytes())},
      {"gain", gain ? *gain : Cell()},
      {"deterministic", if_picked(!pick.notes().nondeterministic())},
      {"tf32", if_picked(pick.notes().tf32())},
      {"f32_compute_substituted", if_picked(d.f32_compute_substituted())},
      {"effort", TextCell(Name(d.effort()))},
      {"provisional", TextCell(Name(d.provisional()))},
      {"stored", if_picked(!d.not_stored())},
      {"miss_reason", TextCell(Name(d.miss_reason()))},
      {"message", TextCell(d.message())},
  };
}

Record ResultRecord(const Case& c, const Answer& answer) {
  Record record = CaseRecord(c);
  std::ranges::move(AnswerRecord(c.problem.pass(), answer),
                    std::back_inserter(record));
  return record;
}

class ResultRecords : public ResultWriter {
 public:
  ResultRecords(Format format, Console& out)
      : writer_(format, ResultRecord({}, {}), out) {}

  void Write(const Case& c, const Answer& answer) override {
    writer_.Write(ResultRecord(c, answer));
  }

 private:
  RecordWriter writer_;
};

}  // namespace

std::optional<double> Gain(const v1::Decision& decision) {
  const double pick = decision.pick().timing().time_us();
  const double baseline = decision.baseline().timing().time_us();
  if (pick > 0 && baseline > 0) return baseline / pick;
  return std::nullopt;
}

Record CaseRecord(const Case& c) {
  Record record;
  for (const Column& column : Columns())
    record.emplace_back(column.name, column.get(c));
  return record;
}

std::vector<std::string> AnswerFields() {
  std::vector<std::string> fields;
  for (const auto& [field, cell] : AnswerRecord(v1::PASS_FWD, {})) {
    fields.emplace_back(field);
  }
  return fields;
}

std::unique_ptr<ResultWriter> ResultWriter::Create(Format format,
                                                   Console& out) {
  if (format == Format::kTable) return MakeResultTable(out);
  return std::make_unique<ResultRecords>(format, out);
}

}  // namespace tunerd::ctl
