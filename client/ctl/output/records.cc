#include "client/ctl/output/records.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "conv/list/csv.h"
#include "rapidjson/stringbuffer.h"
#include "rapidjson/writer.h"

namespace tunerd::ctl {
namespace {

// Escapes everything outside ASCII, so that no text can steer a terminal.
// Protobuf's JSON does not suit records: it writes 64-bit integers as strings
// or as doubles, and the fields of a Struct in no fixed order.
using JsonWriter = rapidjson::Writer<rapidjson::StringBuffer, rapidjson::UTF8<>,
                                     rapidjson::ASCII<>>;

bool IsAbsent(const Cell& cell) {
  const double* number = std::get_if<double>(&cell);
  return std::holds_alternative<std::monostate>(cell) ||
         (number != nullptr && !std::isfinite(*number));
}

std::string CsvValue(const Cell& cell, bool printable) {
  if (IsAbsent(cell)) return "";
  const std::string* text = std::get_if<std::string>(&cell);
  if (text == nullptr) return CellText(cell);
  return CsvCell(printable ? Printable(*text) : ValidUtf8(*text));
}

std::string CsvLine(const Record& record, bool printable) {
  std::string line;
  const char* separator = "";
  for (const auto& [name, cell] : record) {
    absl::StrAppend(&line, std::exchange(separator, ","),
                    CsvValue(cell, printable));
  }
  return line + "\n";
}

std::string CsvHeader(const Record& sample) {
  Record header;
  for (const auto& [name, cell] : sample) header.emplace_back(name, name);
  return CsvLine(header, /*printable=*/true);
}

std::string JsonLine(const Record& record) {
  rapidjson::StringBuffer buffer;
  JsonWriter json(buffer);
  json.StartObject();
  for (const auto& [name, cell] : record) {
    json.Key(name);
    if (IsAbsent(cell)) {
      json.Null();
    } else if (const std::string* text = std::get_if<std::string>(&cell)) {
      const std::string valid = ValidUtf8(*text);
      json.String(valid.data(), static_cast<rapidjson::SizeType>(valid.size()));
    } else {
      // Numbers and booleans are spelled as in CSV.
      const std::string value = CellText(cell);
      json.RawValue(value.data(), value.size(), rapidjson::kNumberType);
    }
  }
  json.EndObject();
  return absl::StrCat(buffer.GetString(), "\n");
}

}  // namespace

void NoteRecord(Format format, const Record& record, Console& out) {
  if (format == Format::kJson) {
    out.Note(JsonLine(record));
    return;
  }
  out.Note(CsvHeader(record));
  out.Note(CsvLine(record, /*printable=*/true));
}

RecordWriter::RecordWriter(Format format, const Record& sample, Console& out)
    : format_(format), out_(out) {
  if (format_ == Format::kCsv) out_.Write(CsvHeader(sample));
}

void RecordWriter::Write(const Record& record) {
  out_.Write(format_ == Format::kJson ? JsonLine(record)
                                      : CsvLine(record, out_.on_terminal()));
}

}  // namespace tunerd::ctl
