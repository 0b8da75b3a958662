#include "client/ctl/output/records.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "conv/list/csv.h"

namespace tunerd::ctl {
namespace {

// Protobuf's JSON will not do for records: it writes 64-bit integers as strings
// or as doubles, and the fields of a Struct in no fixed order.
std::string JsonString(absl::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const char* start = text.data();
    const char32_t c = ConsumeCharacter(text);
    const absl::string_view bytes(start, text.data() - start);
    if (c == '"' || c == '\\') {
      absl::StrAppend(&json, "\\", bytes);
    } else if ((c >= ' ' && c <= '~') || Printable(bytes) == bytes) {
      absl::StrAppend(&json, bytes);
    } else {
      absl::StrAppendFormat(&json, "\\u%04x", static_cast<uint32_t>(c));
    }
  }
  return json + "\"";
}

bool IsAbsent(const Cell& cell) {
  const double* number = std::get_if<double>(&cell);
  return std::holds_alternative<std::monostate>(cell) ||
         (number != nullptr && !std::isfinite(*number));
}

std::string JsonValue(const Cell& cell) {
  if (IsAbsent(cell)) return "null";
  const std::string* text = std::get_if<std::string>(&cell);
  return text != nullptr ? JsonString(*text) : CellText(cell);
}

std::string CsvValue(const Cell& cell, bool on_terminal) {
  if (IsAbsent(cell)) return "";
  const std::string* text = std::get_if<std::string>(&cell);
  if (text == nullptr) return CellText(cell);
  return CsvCell(on_terminal ? Printable(*text) : ValidUtf8(*text));
}

}  // namespace

RecordWriter::RecordWriter(Format format, const Record& sample, Console& out)
    : format_(format), out_(out) {
  if (format_ != Format::kCsv) return;
  Record header;
  for (const auto& [name, cell] : sample) header.emplace_back(name, name);
  Write(header);
}

void RecordWriter::Write(const Record& record) {
  const bool json = format_ == Format::kJson;
  std::string line = json ? "{" : "";
  const char* separator = "";
  for (const auto& [name, cell] : record) {
    line += std::exchange(separator, ",");
    line += json ? absl::StrCat("\"", name, "\":", JsonValue(cell))
                 : CsvValue(cell, out_.on_terminal());
  }
  out_.Write(line + (json ? "}\n" : "\n"));
}

}  // namespace tunerd::ctl
