#include "conv/export.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "conv/entry_check.h"
#include "conv/select.h"
#include "google/protobuf/util/json_util.h"

namespace tunerd {
namespace {

// A line must fit one message to a daemon. Its text may be larger.
constexpr size_t kMaxExportMessageBytes = 4 << 20;
constexpr size_t kMaxExportTextBytes = 16 << 20;

constexpr char kNotAnExport[] =
    "not a tunerd export, which begins with a line such as "
    "{\"tunerd_export\":2}";

absl::Status TooLargeToFreeze() {
  return absl::InvalidArgumentError(absl::StrCat(
      "a frozen file may hold at most ", FormatBytes(kMaxFrozenBytes),
      "; export only the entries that the job needs"));
}

// Splits a stream at LF, CRLF or CR. std::getline knows only one line end, and
// would hold a line of any length.
class ExportLineReader {
 public:
  explicit ExportLineReader(std::istream& text) : text_(text) {}

  // False at the end of the text.
  absl::StatusOr<bool> Next(std::string& line) {
    line.clear();
    while (line.size() <= kMaxExportTextBytes) {
      if (rest_.empty()) RETURN_IF_ERROR(Fill());
      if (rest_.empty()) return !line.empty();
      if (std::exchange(after_cr_, false)) absl::ConsumePrefix(&rest_, "\n");
      const size_t end = std::min(rest_.find_first_of("\r\n"), rest_.size());
      line.append(rest_.data(), end);
      rest_.remove_prefix(end);
      after_cr_ = absl::ConsumePrefix(&rest_, "\r");
      if (after_cr_ || absl::ConsumePrefix(&rest_, "\n")) return true;
    }
    return absl::InvalidArgumentError(
        "the line is too long for a tunerd export");
  }

  uint64_t bytes_read() const { return bytes_read_; }

 private:
  absl::Status Fill() {
    text_.read(block_.data(), std::ssize(block_));
    if (text_.bad()) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot be read: ", std::strerror(errno)));
    }
    rest_ = absl::string_view(block_.data(), text_.gcount());
    bytes_read_ += rest_.size();
    return absl::OkStatus();
  }

  std::istream& text_;
  std::array<char, 4096> block_ = {};
  absl::string_view rest_;  // The part of `block_` that is not yet taken.
  bool after_cr_ = false;
  uint64_t bytes_read_ = 0;
};

absl::StatusOr<v1::ExportLine> ParseExportLine(absl::string_view text,
                                               bool first) {
  // A misspelt note must not go unnoticed. But the header of a newer format may
  // have more fields, and should be refused for its version.
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = first;
  v1::ExportLine line;
  const auto parsed = google::protobuf::util::JsonStringToMessage(
      std::string(text), &line, options);
  if (parsed.ok()) return line;
  if (first && absl::StrContains(text, '\0')) {
    return absl::InvalidArgumentError(
        "not a tunerd export, which is UTF-8 text; if it is compressed or in "
        "UTF-16, convert it first");
  }
  if (first) return absl::InvalidArgumentError(kNotAnExport);
  const std::string why(parsed.message());
  return absl::InvalidArgumentError(absl::StrCat(
      "the line is cut short or damaged: ",
      Printable(why.substr(0, std::min<size_t>(why.find('\n'), 200)))));
}

absl::Status CheckExportFormat(int format) {
  if (format < 1) return absl::InvalidArgumentError(kNotAnExport);
  if (format <= kExportFormat) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("an export of format ", format, " needs a newer tunerd"));
}

absl::Status ReadLines(std::istream& text, absl::string_view name, bool frozen,
                       ExportVisitor visit) {
  ExportLineReader reader(text);
  ExportChecker checker;
  int64_t number = 0;
  const auto here = [&](const absl::Status& status) {
    return Annotate(status,
                    absl::StrCat(name, ":", std::max<int64_t>(number, 1)));
  };
  bool first = true;
  for (std::string raw;;) {
    const absl::StatusOr<bool> more = reader.Next(raw);
    if (more.ok() && !*more) return here(checker.Finish());
    ++number;
    if (!more.ok()) return here(more.status());
    if (frozen && reader.bytes_read() > kMaxFrozenBytes) {
      return here(TooLargeToFreeze());
    }
    const absl::string_view json = Trimmed(raw);  // Of a byte-order mark too.
    if (json.empty()) continue;
    const absl::StatusOr<v1::ExportLine> line =
        ParseExportLine(json, std::exchange(first, false));
    RETURN_IF_ERROR(here(line.ok() ? checker.Add(*line) : line.status()));
    RETURN_IF_ERROR(visit(*line));
  }
}

absl::Status ReadLinesOfFile(const std::string& path, bool frozen,
                             ExportVisitor visit) {
  std::ifstream file(path);
  if (file) return ReadLines(file, path, frozen, visit);
  return absl::InvalidArgumentError(
      absl::StrCat("cannot read ", path, ": ", std::strerror(errno)));
}

}  // namespace

v1::ExportLine ExportHeader() {
  v1::ExportLine line;
  line.set_tunerd_export(kExportFormat);
  return line;
}

v1::ExportLine ExportEnd() {
  v1::ExportLine line;
  line.set_end(true);
  return line;
}

v1::ExportLine ExportOf(const v1::Entry& entry,
                        absl::Span<const v1::Plan> plans) {
  v1::ExportLine line;
  *line.mutable_entry() = entry;
  line.mutable_plans()->Add(plans.begin(), plans.end());
  return line;
}

absl::StatusOr<std::string> FormatExportLine(const v1::ExportLine& line) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string text;
  const auto printed =
      google::protobuf::util::MessageToJsonString(line, &text, options);
  if (printed.ok()) return text + "\n";
  return absl::InternalError("cannot be written as JSON: " +
                             std::string(printed.message()));
}

absl::Status CheckExportLine(const v1::ExportLine& line) {
  if (line.ByteSizeLong() > kMaxExportMessageBytes) {
    return absl::InvalidArgumentError("the line holds more than 4 MiB");
  }
  if (!line.has_entry() && !line.plans().empty()) {
    return absl::InvalidArgumentError("plans: need an entry on their line");
  }
  switch (line.content_case()) {
    case v1::ExportLine::kTunerdExport:
      return CheckExportFormat(line.tunerd_export());
    case v1::ExportLine::kEntry:
      RETURN_IF_ERROR(Annotate(CheckEntry(line.entry()), "entry"));
      for (const v1::Plan& plan : line.plans()) {
        RETURN_IF_ERROR(Annotate(CheckPlan(line.entry(), plan), "plans"));
      }
      return absl::OkStatus();
    case v1::ExportLine::kPin:
      return Annotate(CheckPin(line.pin()), "pin");
    case v1::ExportLine::kDenial:
      if (line.denial().reason().empty()) {
        return absl::InvalidArgumentError("denial: reason: is required");
      }
      return Annotate(CheckDenial(line.denial()), "denial");
    default:
      if (line.end()) return absl::OkStatus();
      return absl::InvalidArgumentError("holds no entry, pin, denial or end");
  }
}

absl::Status ExportChecker::Add(const v1::ExportLine& line) {
  if (ended_) {
    return absl::InvalidArgumentError("follows the end of the export");
  }
  if (begun_ == line.has_tunerd_export()) {
    return absl::InvalidArgumentError(begun_ ? "a second header"
                                             : kNotAnExport);
  }
  begun_ = true;
  ended_ = line.end();
  return CheckExportLine(line);
}

absl::Status ExportChecker::Finish() const {
  if (ended_) return absl::OkStatus();
  return absl::InvalidArgumentError(
      begun_ ? "the export is cut short: {\"end\":true} does not follow"
             : kNotAnExport);
}

absl::Status ReadExport(std::istream& text, absl::string_view name,
                        ExportVisitor visit) {
  return ReadLines(text, name, /*frozen=*/false, visit);
}

absl::Status ReadExportFile(const std::string& path, ExportVisitor visit) {
  return ReadLinesOfFile(path, /*frozen=*/false, visit);
}

absl::Status ReadFrozenFile(const std::string& path, ExportVisitor visit) {
  // A pipe has no size, and is refused once it has given too much.
  std::error_code no_size;
  if (std::filesystem::file_size(path, no_size) > kMaxFrozenBytes && !no_size) {
    return Annotate(TooLargeToFreeze(), path);
  }
  return ReadLinesOfFile(path, /*frozen=*/true, visit);
}

bool IsNewerExport(absl::string_view text) {
  const absl::StatusOr<v1::ExportLine> header = ParseExportLine(
      text.substr(0, text.find_first_of("\r\n")), /*first=*/true);
  return header.ok() && header->tunerd_export() > kExportFormat;
}

}  // namespace tunerd
