#include "client/ctl/output/text_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace tunerd::ctl {
namespace {

constexpr size_t kTableWidth = 80;

// printf's widths count bytes, and "µs" has one more of those than columns.
size_t Characters(absl::string_view text) {
  size_t count = 0;
  for (; !text.empty(); ++count) ConsumeCharacter(text);
  return count;
}

}  // namespace

std::string RightAligned(absl::string_view text, size_t width) {
  return absl::StrCat(
      std::string(width - std::min(width, Characters(text)), ' '), text);
}

std::string Wrapped(std::string lead, absl::string_view text,
                    absl::string_view joint, size_t indent) {
  std::string lines;
  std::string line = std::move(lead);
  bool first = true;
  for (const absl::string_view part : absl::StrSplit(Printable(text), joint)) {
    if (!std::exchange(first, false)) {
      absl::StrAppend(&line, joint);
      if (Characters(line) + Characters(part) >= kTableWidth) {
        absl::StrAppend(&lines, absl::StripTrailingAsciiWhitespace(line), "\n");
        line.assign(indent, ' ');
      }
    }
    absl::StrAppend(&line, part);
  }
  return absl::StrCat(lines, absl::StripTrailingAsciiWhitespace(line), "\n");
}

TextTable::TextTable(std::string alignment, std::vector<std::string> headings)
    : alignment_(std::move(alignment)), widths_(alignment_.size()) {
  AddRow(std::move(headings));
}

void TextTable::AddRow(std::vector<std::string> cells) {
  cells.resize(widths_.size());
  for (size_t i = 0; i < cells.size(); ++i) {
    cells[i] = Printable(cells[i]);
    widths_[i] = std::max(widths_[i], Characters(cells[i]));
  }
  rows_.push_back({std::move(cells)});
}

void TextTable::AddLines(absl::string_view lines) {
  absl::StrAppend(&rows_.back().below, lines);
}

std::string TextTable::Text() const {
  std::string text;
  for (const auto& [cells, below] : rows_) {
    std::string line;
    for (size_t i = 0; i < cells.size(); ++i) {
      const std::string gap(widths_[i] - Characters(cells[i]), ' ');
      absl::StrAppend(&line, "  ",
                      alignment_[i] == '>' ? gap + cells[i] : cells[i] + gap);
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n",
                    below);
  }
  return text;
}

}  // namespace tunerd::ctl
