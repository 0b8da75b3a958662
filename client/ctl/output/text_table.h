// Laying out text for a terminal.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace tunerd::ctl {

// Widths are in a terminal's columns: "µ" takes one, and "層" takes two.

// The longest start of `text` that fits.
absl::string_view CutToWidth(absl::string_view text, size_t width);

std::string RightAligned(absl::string_view text, size_t width);

// `lead`, then `text`, made printable and broken after `joint`s into lines that
// fit 80 columns.
std::string Wrapped(std::string lead, absl::string_view text,
                    absl::string_view joint, size_t indent);

// A table whose columns are as wide as their cells.
class TextTable {
 public:
  // `alignment` has '<' or '>' for each heading.
  TextTable(std::string alignment, std::vector<std::string> headings);

  // One cell for each heading. They are made printable.
  void AddRow(std::vector<std::string> cells);

  // Whole lines, as they are, below the last row.
  void AddLines(absl::string_view lines);

  std::string Text() const;

 private:
  struct Row {
    std::vector<std::string> cells;
    std::string below;
  };

  const std::string alignment_;
  std::vector<size_t> widths_;
  std::vector<Row> rows_;
};

}  // namespace tunerd::ctl
