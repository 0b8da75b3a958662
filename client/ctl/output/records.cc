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

std::string CsvValue(const Cell& cell, bool on_terminal) {
  if (IsAbsent(cell)) return "";
  const std::string* text = std::get_if<std::string>(&cell);
  if (text == nullptr) return CellText(cell);
  return CsvCell(on_terminal ? Printable(*text) : ValidUtf8(*text));
}

}  // namespace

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

RecordWriter::RecordWriter(Format format, const Record& sample, Console& out)
    : format_(format), out_(out) {
  if (format_ != Format::kCsv) return;
  Record header;
  for (const auto& [name, cell] : sample) header.emplace_back(name, name);
  Write(header);
}

void RecordWriter::Write(const Record& record) {
  if (format_ == Format::kJson) {
    out_.Write(JsonLine(record));
    return;
  }
  std::string line;
  const char* separator = "";
  for (const auto& [name, cell] : record) {
    absl::StrAppend(&line, std::exchange(separator, ","),
                    CsvValue(cell, out_.on_terminal()));
  }
  out_.Write(line + "\n");
}

}  // namespace tunerd::ctl
