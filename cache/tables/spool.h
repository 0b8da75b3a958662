#pragma once

#include <string>

#include "base/unique_fd.h"
#include "conv/export.h"

namespace tunerd {

// Holds a checked export in a temporary file until it is imported. So an import
// takes constant memory, and the write lock is not held while the export is
// parsed or sent. For one thread.
class Spool {
 public:
  static absl::StatusOr<Spool> Create(const std::string& folder);

  // InvalidArgument if the line is bad or out of place.
  absl::Status Add(const v1::ExportLine& line);

  // Visits every line, or none if the export is not whole.
  absl::Status ForEach(ExportVisitor visit) const;

 private:
  Spool(std::string folder, UniqueFd file)
      : folder_(std::move(folder)), file_(std::move(file)) {}

  std::string folder_;
  UniqueFd file_;
  ExportChecker checker_;
};

}  // namespace tunerd
