#include "conv/list/problem_list.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "conv/list/csv.h"
#include "conv/list/values.h"
#include "conv/names.h"

namespace tunerd {
namespace {

using Cells = std::vector<std::string>;

// Limits how far titles and notes may push the header down.
constexpr int kMaxTitleLines = 100;
constexpr size_t kMaxListWarnings = 20;

struct ListHeader {
  int line = 0;
  char delimiter = ',';
  Cells headings;
  std::vector<const Column*> columns;  // One a heading; null if it is unknown.

  ptrdiff_t Known() const {
    return std::ssize(columns) - std::ranges::count(columns, nullptr);
  }

  std::vector<absl::string_view> Missing() const {
    std::vector<absl::string_view> missing;
    for (const Column& column : Columns()) {
      if (column.required && std::ranges::count(columns, &column) == 0) {
        missing.emplace_back(column.name);
      }
    }
    return missing;
  }
};

absl::Status BadLine(int line, absl::string_view fault) {
  return absl::InvalidArgumentError(absl::StrCat("line ", line, ": ", fault));
}

absl::Status BadCell(const ListHeader& header, int line, size_t index,
                     absl::string_view fault) {
  return absl::InvalidArgumentError(absl::StrFormat(
      "line %d, column %d (%s): %s", line, index + 1,
      header.columns[index] != nullptr ? header.columns[index]->name
                                       : Printable(header.headings[index]),
      fault));
}

// "padding # in pixels" ends a header. "Layer #" is a heading like any other.
void DropHeaderComment(Cells& headings) {
  for (size_t i = 0; i < headings.size(); ++i) {
    const size_t hash = headings[i].find(" #");
    if (hash == std::string::npos || hash + 2 == headings[i].size()) continue;
    const std::string name(Trimmed(headings[i].substr(0, hash)));
    if (FindColumn(name) == nullptr) continue;
    headings[i] = name;
    headings.resize(i + 1);
  }
}

// Reads the record at `reader` as a header. It tries each delimiter, and keeps
// the one that fits best.
ListHeader TryListHeader(const CsvReader& reader) {
  ListHeader best;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    ListHeader header = {reader.line(), delimiter,
                         CsvReader(reader).Read(delimiter).value_or(Cells())};
    DropHeaderComment(header.headings);
    for (const std::string& heading : header.headings) {
      header.columns.push_back(FindColumn(absl::StripPrefix(heading, "#")));
    }
    if (header.Known() > best.Known()) best = std::move(header);
  }
  return best;
}

// Reads up to the end of the first record that has the required columns. NumPy
// writes its header as a comment, and people head a column of numbers with #.
absl::StatusOr<ListHeader> ReadListHeader(CsvReader& reader) {
  const CsvReader start = reader;
  ListHeader closest;
  for (const bool in_comments : {false, true}) {
    reader = start;
    for (int i = 0; i < kMaxTitleLines && reader.FindRecord(in_comments); ++i) {
      ListHeader header = TryListHeader(reader);
      if (header.Missing().empty()) {
        RETURN_IF_ERROR(reader.Read(header.delimiter).status());
        return header;
      }
      if (header.Known() > closest.Known()) closest = std::move(header);
      reader.SkipLine();
    }
    if (closest.Known() >= 2) break;
  }
  if (closest.Known() >= 2) {
    return BadLine(closest.line,
                   absl::StrCat("the header lacks ",
                                absl::StrJoin(closest.Missing(), ", ")));
  }
  return absl::InvalidArgumentError(
      "found no header; a problem list begins with a line such as "
      "dtype,input,out_channels,kernel");
}

absl::Status CheckHeadings(const ListHeader& header,
                           const ListDefaults& defaults,
                           std::vector<std::string>& warnings) {
  Cells unknown;
  for (size_t i = 0; i < header.columns.size(); ++i) {
    const std::string& heading = header.headings[i];
    if (header.columns[i] != nullptr) {
      const auto first = static_cast<size_t>(
          std::ranges::find(header.columns, header.columns[i]) -
          header.columns.begin());
      if (first == i) continue;
      return BadCell(header, header.line, i,
                     absl::StrFormat("repeats column %d; keep one", first + 1));
    }
    if (!heading.empty() &&
        std::ranges::count(defaults.other_columns, heading) == 0) {
      unknown.push_back(Quoted(heading));
    }
  }
  if (!unknown.empty()) {
    warnings.push_back(absl::StrFormat(
        "line %d: ignoring the unknown column%s %s", header.line,
        unknown.size() == 1 ? "" : "s", absl::StrJoin(unknown, ", ")));
  }
  return absl::OkStatus();
}

// An empty row, a comment that a spreadsheet has quoted, or the header of a
// second list that was appended.
bool HoldsNoLayer(const ListHeader& header, const Cells& cells) {
  const int comments = IsCsvComment(cells.front()) ? 1 : 0;
  return cells == header.headings ||
         std::ranges::count(cells, "") + comments == std::ssize(cells);
}

// Drops a comment that follows the last column, and empty cells past it.
void TrimRow(const ListHeader& header, Cells& cells) {
  const size_t width = header.columns.size();
  const Column* last = header.columns.back();
  if (cells.size() >= width && last != nullptr && last != FindColumn("name")) {
    if (const size_t hash = cells[width - 1].find('#');
        hash != std::string::npos &&
        IsCsvComment(cells[width - 1].substr(hash))) {
      cells[width - 1].resize(hash);
      cells.resize(width);
    }
  }
  if (cells.size() > width && IsCsvComment(cells[width])) {
    cells.resize(width);
  }
  while (cells.size() > width && cells.back().empty()) cells.pop_back();
}

// Where commas do not separate cells, "3,0" is how many locales write 3.0.
absl::StatusOr<std::string> ResolveDecimalComma(const Column& column,
                                                const std::string& text) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(text, absl::MaxSplits(',', 1));
  const auto& [whole, fraction] = parts;
  if ((fraction != "0" && fraction != "00") || !ParseInteger(whole).ok() ||
      column.name == absl::string_view("name")) {
    return text;
  }
  if (absl::StrContains(column.name, "padding") && whole != "0" &&
      fraction == "0") {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s may be one number or two; write %s or %sx0",
                        Quoted(text), whole, whole));
  }
  return whole;
}

absl::StatusOr<std::vector<Case>> ParseRecord(const ListHeader& header,
                                              int line, const Cells& cells,
                                              const ListDefaults& defaults) {
  const size_t width = header.columns.size();
  if (cells.size() > width) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "line %d, column %d: %s is past the header's %d columns; put a cell "
        "that holds %s in quotes",
        line, cells.size(), Quoted(cells.back()), width,
        Quoted(std::string(1, header.delimiter))));
  }
  RowText row;
  for (size_t i = 0; i < width; ++i) {
    // We cannot tell which cell is missing.
    if (i >= cells.size() && !header.headings[i].empty()) {
      return BadCell(header, line, i,
                     absl::StrFormat("the row has %d of the header's %d cells; "
                                     "an empty one needs its delimiter too",
                                     cells.size(), width));
    }
    if (header.columns[i] == nullptr) continue;
    absl::StatusOr<std::string> text = cells[i];
    if (header.delimiter != ',') {
      text = ResolveDecimalComma(*header.columns[i], cells[i]);
    }
    if (!text.ok()) return BadCell(header, line, i, text.status().message());
    row[header.columns[i]->name] = *std::move(text);
  }
  absl::StatusOr<std::vector<Case>> cases = ParseRow(row, defaults);
  if (cases.ok()) return cases;
  const std::pair<absl::string_view, absl::string_view> fault =
      absl::StrSplit(cases.status().message(), absl::MaxSplits(": ", 1));
  for (size_t i = 0; i < width; ++i) {
    if (header.columns[i] != nullptr &&
        header.columns[i]->name == fault.first) {
      return BadCell(header, line, i, fault.second);
    }
  }
  return BadLine(line, cases.status().message());
}

// Whether the comment at `reader` may be meant as a layer with a name like #1.
bool MayBeNumberedLayer(const ListHeader& header, CsvReader reader,
                        const ListDefaults& defaults) {
  const Cells cells = reader.Read(header.delimiter).value_or(Cells{""});
  return cells[0].size() > 1 && absl::ascii_isdigit(cells[0][1]) &&
         ParseRecord(header, 0, cells, defaults).ok();
}

// The case's row, with the cell of its pass left empty.
Cells CellsButPass(const Case& c) {
  Cells cells;
  for (const Column& column : Columns()) {
    const bool is_pass = column.set == nullptr;
    cells.push_back(is_pass ? "" : CsvCell(CellText(column.get(c))));
  }
  return cells;
}

}  // namespace

absl::StatusOr<ProblemList> ParseProblemList(absl::string_view bytes,
                                             const ListDefaults& defaults) {
  if (bytes.size() > kMaxListBytes) {
    return absl::InvalidArgumentError("a problem list may hold at most " +
                                      FormatBytes(kMaxListBytes));
  }
  ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes));
  CsvReader reader(text);
  ASSIGN_OR_RETURN(const ListHeader header, ReadListHeader(reader));
  ProblemList list;
  RETURN_IF_ERROR(CheckHeadings(header, defaults, list.warnings));
  while (reader.FindRecord(/*want_comments=*/true)) {
    const int line = reader.line();
    if (reader.AtComment()) {
      if (list.warnings.size() < kMaxListWarnings &&
          MayBeNumberedLayer(header, reader, defaults)) {
        list.warnings.push_back(absl::StrFormat(
            "line %d: taken for a comment; if it is a layer, put its first "
            "cell in quotes",
            line));
      }
      reader.SkipLine();
      continue;
    }
    ASSIGN_OR_RETURN(Cells cells, reader.Read(header.delimiter));
    if (HoldsNoLayer(header, cells)) continue;
    TrimRow(header, cells);
    ASSIGN_OR_RETURN(std::vector<Case> cases,
                     ParseRecord(header, line, cells, defaults));
    if (list.cases.size() + cases.size() > defaults.max_cases) {
      return BadLine(
          line, absl::StrFormat("a problem list may hold at most %d cases, one "
                                "for each pass of each row; split it",
                                defaults.max_cases));
    }
    std::ranges::move(cases, std::back_inserter(list.cases));
  }
  return list;
}

std::string FormatProblemList(absl::Span<const Case> cases) {
  Cells headings;
  for (const Column& column : Columns()) headings.emplace_back(column.name);
  std::string text = absl::StrJoin(headings, ",") + "\n";
  const auto pass_column = FindColumn("pass") - Columns().data();
  while (!cases.empty()) {
    Cells row = CellsButPass(cases.front());
    Cells passes;
    v1::Pass last = v1::PASS_UNSPECIFIED;
    do {
      last = cases.front().layer.pass;
      passes.push_back(Name(last));
      cases.remove_prefix(1);
    } while (!cases.empty() && cases.front().layer.pass > last &&
             CellsButPass(cases.front()) == row);
    row[pass_column] = passes.size() == 3 ? "all" : absl::StrJoin(passes, " ");
    absl::StrAppend(&text, absl::StrJoin(row, ","), "\n");
  }
  return text;
}

}  // namespace tunerd
