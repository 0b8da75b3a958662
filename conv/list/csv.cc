#include "conv/list/csv.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"

namespace tunerd {
namespace {

// No spreadsheet allows more.
constexpr size_t kMaxCellsInRow = 16'384;
constexpr size_t kMaxCellBytes = 128 << 10;

// Skips leading apostrophes, so that text which already began with one keeps it
// when it is read back.
bool LooksLikeFormula(absl::string_view text) {
  const size_t first = text.find_first_not_of("' \t\r\n");
  return first != text.npos && absl::StrContains("=+-@", text[first]);
}

// The length of the bracketed numbers that `text` begins with, or 0.
size_t TupleLength(absl::string_view text) {
  const size_t open = absl::StartsWith(text, "torch.Size(") ? 11 : 0;
  if (text.size() <= open || !absl::StrContains("([", text[open])) return 0;
  const size_t close = text.find_first_not_of("0123456789,.- ", open + 1);
  return close != text.npos && absl::StrContains(")]", text[close]) ? close : 0;
}

}  // namespace

bool IsCsvComment(absl::string_view text) {
  for (const char* error :
       {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#DIV/0!"}) {
    if (absl::StartsWith(text, error)) return false;
  }
  return absl::StartsWith(text, "#");
}

bool CsvReader::FindRecord(bool want_comments) {
  for (; !rest_.empty(); SkipLine()) {
    const absl::string_view line = Trimmed(rest_.substr(0, rest_.find('\n')));
    if (line.empty() || absl::StartsWith(line, "```")) continue;
    if (want_comments || !IsCsvComment(line)) return true;
  }
  return false;
}

bool CsvReader::AtComment() const {
  return IsCsvComment(Trimmed(rest_.substr(0, rest_.find('\n'))));
}

void CsvReader::SkipLine() {
  Take(rest_.find('\n'));
  Take(1);
}

absl::StatusOr<std::vector<std::string>> CsvReader::Read(char delimiter) {
  std::vector<std::string> cells;
  do {
    const int line = line_;
    absl::StatusOr<std::string> cell = ReadCell(delimiter);
    if (cells.size() == kMaxCellsInRow) {
      cell = absl::InvalidArgumentError(
          absl::StrFormat("a row may have at most %d cells", kMaxCellsInRow));
    } else if (cell.ok() && cell->size() > kMaxCellBytes) {
      cell = absl::InvalidArgumentError("a cell may hold at most " +
                                        FormatBytes(kMaxCellBytes));
    }
    if (!cell.ok()) {
      return Annotate(cell.status(), absl::StrFormat("line %d, column %d", line,
                                                     cells.size() + 1));
    }
    absl::string_view text = Trimmed(*cell);
    if (absl::StartsWith(text, "'") && LooksLikeFormula(text)) {
      text.remove_prefix(1);
    }
    cells.emplace_back(text);
  } while (Take(1) == absl::string_view(&delimiter, 1));
  return cells;
}

absl::StatusOr<std::string> CsvReader::ReadCell(char delimiter) {
  const char ends[] = {delimiter, '\n', '\0'};
  Take(rest_.find_first_not_of(delimiter == '\t' ? " " : " \t"));
  if (!absl::StartsWith(rest_, "\"")) {
    return std::string(Take(rest_.find_first_of(ends, TupleLength(rest_))));
  }
  std::string cell;
  while (true) {
    Take(1);
    absl::StrAppend(&cell, Take(rest_.find('"')));
    if (Take(1).empty()) {
      return absl::InvalidArgumentError("the opening quote is never closed");
    }
    if (!absl::StartsWith(rest_, "\"")) break;
    cell += '"';
  }
  const absl::string_view after = Trimmed(Take(rest_.find_first_of(ends)));
  if (after.empty()) return cell;
  if (IsCsvComment(after)) {
    Take(rest_.find('\n'));
    return cell;
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(after),
                   " follows the closing quote; within quotes, write a quote "
                   "twice"));
}

absl::string_view CsvReader::Take(size_t size) {
  const absl::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(taken.size());
  line_ += static_cast<int>(std::ranges::count(taken, '\n'));
  return taken;
}

std::string CsvCell(absl::string_view text) {
  std::string cell = absl::StrCat(LooksLikeFormula(text) ? "'" : "", text);
  // Some spreadsheets split at semicolons and tabs, whatever the file uses.
  if (cell.find_first_of(",;\t\"\r\n#([`") == cell.npos) return cell;
  return absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
}

}  // namespace tunerd
