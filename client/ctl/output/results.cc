#include "client/ctl/output/results.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/ctl/output/tables.h"
#include "conv/choice.h"
#include "conv/names.h"
#include "conv/recipe.h"

namespace tunerd::ctl {
namespace {

Record AnswerRecord(const Case& c, const Answer& answer, Record more = {}) {
  const v1::Decision& d = answer.decision;
  const v1::Candidate& pick = d.pick();
  const auto if_picked = [&](const Cell& cell) {
    return d.has_pick() ? cell : Cell();
  };
  const std::optional<double> gain = Gain(pick, d.baseline());
  const bool has_cudnn = answer.cudnn.version() != 0;
  Record record = {
      {"gpu", TextCell(answer.device.name())},
      {"cudnn", has_cudnn ? FormatCudnn(answer.cudnn) : Cell()},
      {"outcome", Name(d.outcome())},
      {"choice", if_picked(FormatChoice(c.problem.pass(), pick.choice()))},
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
  std::ranges::move(more, std::back_inserter(record));
  std::ranges::move(RewriteRecord(d.rewrite()), std::back_inserter(record));
  record.emplace_back("tuned_input", TextCell(TunedInput(c, d)));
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

std::optional<double> Gain(const v1::Candidate& candidate,
                           const v1::Candidate& other) {
  const double its_us = candidate.timing().time_us();
  const double other_us = other.timing().time_us();
  if (its_us > 0 && other_us > 0) return other_us / its_us;
  return std::nullopt;
}

std::string RewriteWords(const v1::Choice& choice) {
  return IsRewrite(choice) ? FormatRecipe(choice.rewrite().recipe()) : "";
}

Record RewriteRecord(const v1::Candidate& rewrite) {
  return {{"rewrite", TextCell(RewriteWords(rewrite.choice()))},
          {"rewrite_time_us", TimeCell(rewrite)},
          {"rewrite_workspace_bytes",
           rewrite.has_choice() ? rewrite.workspace_bytes() : Cell()}};
}

std::string TunedInput(const Case& c, const v1::Decision& decision) {
  if (!decision.has_tuned_problem()) return "";
  const v1::Problem& tuned = decision.tuned_problem();
  const auto& dims = (c.layer.transposed ? tuned.y() : tuned.x()).dims();
  Layer::Sizes input(dims.begin(), dims.end());
  // A canonical 1D problem has a height of 1.
  if (c.layer.input.size() == 3 && input.size() == 4 && input[2] == 1) {
    input.erase(input.begin() + 2);
  }
  return absl::StrJoin(input, "x");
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

Record ResultRecord(const Case& c, const Answer& answer, Record more) {
  return CaseRecord(c, AnswerRecord(c, answer, std::move(more)));
}

void WriteCases(absl::Span<const Case> cases, Format format, Console& out) {
  if (format == Format::kTable) return WriteCaseTable(cases, out);
  RecordWriter writer(format, CaseRecord({}), out);
  for (const Case& c : cases) writer.Write(CaseRecord(c));
}

std::vector<std::string> AnswerFields() {
  std::vector<std::string> fields;
  for (const auto& [field, cell] : AnswerRecord({}, {})) {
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
