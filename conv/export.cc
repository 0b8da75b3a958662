#include "conv/export.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "conv/entry_check.h"
#include "conv/select.h"
#include "google/protobuf/util/json_util.h"

namespace tunerd {
namespace {

// A line must fit one message to a daemon. Its text may be larger.
constexpr size_t kMaxExportMessageBytes = 4 << 20;
constexpr size_t kMaxExportTextBytes = 16 << 20;

constexpr char kNotAnExport[] =
    "not a tunerd export, which begins with {\"tunerd_export\":1}";

// False at the end of `text`. std::getline would hold a line of any length.
absl::StatusOr<bool> NextExportLine(std::istream& text, std::string& line) {
  line.clear();
  std::array<char, 4096> block;
  while (line.size() <= kMaxExportTextBytes) {
    text.getline(block.data(), block.size());
    if (text.bad()) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot be read: ", std::strerror(errno)));
    }
    line.append(block.data(), text.gcount() - (text.good() ? 1 : 0));
    if (text.good()) return true;
    if (text.eof()) return !line.empty();
    text.clear();
  }
  return absl::InvalidArgumentError("the line is too long for a tunerd export");
}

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
  ExportChecker checker;
  int64_t number = 0;
  const auto here = [&](const absl::Status& status) {
    return Annotate(status,
                    absl::StrCat(name, ":", std::max<int64_t>(number, 1)));
  };
  for (std::string raw;;) {
    const absl::StatusOr<bool> more = NextExportLine(text, raw);
    if (more.ok() && !*more) return here(checker.Finish());
    const bool first = ++number == 1;
    if (!more.ok()) return here(more.status());
    const absl::string_view json =
        first ? absl::StripPrefix(raw, "\xEF\xBB\xBF") : absl::string_view(raw);
    if (!first && Trimmed(json).empty()) continue;
    const absl::StatusOr<v1::ExportLine> line = ParseExportLine(json, first);
    RETURN_IF_ERROR(here(line.ok() ? checker.Add(*line) : line.status()));
    RETURN_IF_ERROR(visit(*line));
  }
}

absl::Status ReadExportFile(const std::string& path, ExportVisitor visit) {
  std::ifstream file(path);
  if (file) return ReadExport(file, path, visit);
  return absl::InvalidArgumentError(
      absl::StrCat("cannot read ", path, ": ", std::strerror(errno)));
}

}  // namespace tunerd
