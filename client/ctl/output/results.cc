#include "client/ctl/output/results.h"

#include <algorithm>
#include <iterator>

#include "client/ctl/output/tables.h"
#include "conv/names.h"

namespace tunerd::ctl {
namespace {

Record AnswerRecord(v1::Pass pass, const Answer& answer) {
  const v1::Decision& d = answer.decision;
  const v1::Candidate& pick = d.pick();
  const auto if_picked = [&](const Cell& cell) {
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

const std::string& WhyUnanswered(const v1::Decision& decision) {
  return decision.message().empty() ? Name(decision.miss_reason())
                                    : decision.message();
}

Cell TimeCell(const v1::Candidate& candidate) {
  return candidate.has_timing() ? candidate.timing().time_us() : Cell();
}

Record CaseRecord(const Case& c, Record more) {
  Record record;
  for (const Column& column : Columns()) {
    // `count` goes last, so that the older fields of a CSV keep their places.
    (column.name == absl::string_view("count") ? more : record)
        .emplace_back(column.name, column.get(c));
  }
  std::ranges::move(more, std::back_inserter(record));
  return record;
}

Record ResultRecord(const Case& c, const Answer& answer) {
  return CaseRecord(c, AnswerRecord(c.problem.pass(), answer));
}

void WriteCases(absl::Span<const Case> cases, Format format, Console& out) {
  if (format == Format::kTable) return WriteCaseTable(cases, out);
  RecordWriter writer(format, CaseRecord({}), out);
  for (const Case& c : cases) writer.Write(CaseRecord(c));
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
