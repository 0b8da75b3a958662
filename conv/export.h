// The export format, which export.proto defines.
#pragma once

#include <cstdint>
#include <istream>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "tunerd/v1/export.pb.h"

namespace tunerd {

// The format that is written. 2 added the fields about rewrites.
inline constexpr int kExportFormat = 2;

// Every process of a job holds its frozen file in memory.
inline constexpr uint64_t kMaxFrozenBytes = uint64_t{128} << 20;

using ExportVisitor = absl::FunctionRef<absl::Status(const v1::ExportLine&)>;

v1::ExportLine ExportHeader();
v1::ExportLine ExportEnd();
v1::ExportLine ExportOf(const v1::Entry& entry,
                        absl::Span<const v1::Plan> plans);

// With its line end. Equal messages give equal texts.
absl::StatusOr<std::string> FormatExportLine(const v1::ExportLine& line);

// InvalidArgument, naming the field, unless what `line` holds may be stored.
absl::Status CheckExportLine(const v1::ExportLine& line);

// Checks the lines of one export, and their order. Errors are InvalidArgument.
class ExportChecker {
 public:
  absl::Status Add(const v1::ExportLine& line);
  // Whether the export is whole.
  absl::Status Finish() const;

 private:
  bool begun_ = false;
  bool ended_ = false;
};

// Gives `visit` each line that has passed its checks, in constant memory. Only
// OK at the end shows that the export is whole. InvalidArgument begins with
// "<name>:<line>".
absl::Status ReadExport(std::istream& text, absl::string_view name,
                        ExportVisitor visit);
absl::Status ReadExportFile(const std::string& path, ExportVisitor visit);

// The same for a caller who keeps all the lines. It refuses a file of more than
// kMaxFrozenBytes.
absl::Status ReadFrozenFile(const std::string& path, ExportVisitor visit);

// Whether `text` begins with the header of a format that is too new to read.
bool IsNewerExport(absl::string_view text);

}  // namespace tunerd
