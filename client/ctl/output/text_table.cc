#include "client/ctl/output/text_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "utf8proc.h"

namespace tunerd::ctl {
namespace {

constexpr size_t kTableWidth = 80;

// Removes the first character of `text`, and returns its width in columns.
size_t ConsumeWidth(absl::string_view& text) {
  return static_cast<size_t>(utf8proc_charwidth(
      static_cast<utf8proc_int32_t>(ConsumeCharacter(text))));
}

size_t DisplayWidth(absl::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += ConsumeWidth(text);
  return width;
}

}  // namespace

absl::string_view CutToWidth(absl::string_view text, size_t width) {
  size_t used = 0;
  for (absl::string_view rest = text; !rest.empty();) {
    const size_t offset = text.size() - rest.size();
    used += ConsumeWidth(rest);
    if (used > width) return text.substr(0, offset);
  }
  return text;
}

std::string RightAligned(absl::string_view text, size_t width) {
  return absl::StrCat(
      std::string(width - std::min(width, DisplayWidth(text)), ' '), text);
}

std::string Wrapped(std::string lead, absl::string_view text,
                    absl::string_view joint, size_t indent) {
  std::string lines;
  std::string line = std::move(lead);
  bool first = true;
  for (const absl::string_view part : absl::StrSplit(Printable(text), joint)) {
    if (!std::exchange(first, false)) {
      absl::StrAppend(&line, joint);
      if (DisplayWidth(line) + DisplayWidth(part) >= kTableWidth) {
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
    widths_[i] = std::max(widths_[i], DisplayWidth(cells[i]));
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
      const std::string gap(widths_[i] - DisplayWidth(cells[i]), ' ');
      absl::StrAppend(&line, "  ",
                      alignment_[i] == '>' ? gap + cells[i] : cells[i] + gap);
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n",
                    below);
  }
  return text;
}

}  // namespace tunerd::ctl
