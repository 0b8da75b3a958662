// The syntax of CSV, whatever its cells mean.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tunerd {

// Reads RFC 4180 records. It also accepts spaces around cells, comment lines
// that begin with #, and an unquoted tuple such as (3, 3). A copy of the reader
// continues from the same position.
class CsvReader {
 public:
  // `text` has "\n" line ends, and outlives the reader.
  explicit CsvReader(absl::string_view text) : rest_(text) {}

  // Skips blank lines, Markdown's code fences and, unless they are wanted,
  // comments. False at the end of the text.
  bool FindRecord(bool want_comments = false);

  // The line that is read next, from 1.
  int line() const { return line_; }

  bool AtComment() const;
  void SkipLine();

  // The record's trimmed cells. InvalidArgument names line and column.
  absl::StatusOr<std::vector<std::string>> Read(char delimiter);

 private:
  absl::StatusOr<std::string> ReadCell(char delimiter);
  absl::string_view Take(size_t size);

  absl::string_view rest_;
  int line_ = 1;
};

// Whether `text` begins with #, and is not a spreadsheet's error such as #N/A.
bool IsCsvComment(absl::string_view text);

// `text` as a cell that CsvReader reads back. What a spreadsheet would run as a
// formula gets an apostrophe in front, which CsvReader takes off.
std::string CsvCell(absl::string_view text);

}  // namespace tunerd
