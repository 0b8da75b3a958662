// The columns of a problem list, which are also tunerctl's flags for a shape.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "conv/list/layer.h"

namespace tunerd {

// One pass of one layer.
struct Case {
  std::string name;
  v1::Problem problem;  // Canonical: the key that PyTorch's call would have.
  Layer layer;          // As it was given, spelled out.
  int64_t count = 1;    // How often one training step runs it. May be 0.
};

// The most that Case::count may be.
inline constexpr int64_t kMaxCount = INT32_MAX;

// The nameless case of a canonical problem.
Case ToCase(const v1::Problem& problem);

// A value for output. The types are those that JSON tells apart.
using Cell =
    std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string>;

// The cell as ParseRow reads it.
std::string CellText(const Cell& cell);

struct Column {
  const char* name;
  const char* help;
  bool required;
  Cell (*get)(const Case&);
  // Null for `pass`, because one row's `pass` stands for several cases.
  absl::Status (*set)(absl::string_view, Case&);
};

// In the order in which they are written.
absl::Span<const Column> Columns();

// The column that a header's cell means, or null.
const Column* FindColumn(absl::string_view heading);

// A large model has a few thousand cases. Each takes about 2 KiB of memory.
inline constexpr size_t kMaxListCases = 100'000;

struct ListDefaults {
  // For rows that name no API.
  v1::Api api = v1::API_GRAPH;
  // The layer's passes that are wanted.
  std::vector<v1::Pass> passes = {v1::PASS_FWD, v1::PASS_DGRAD, v1::PASS_WGRAD};
  // If true, `api` also overrides the rows that name one.
  bool force_api = false;
  // Columns that a list may have beside Columns() without a warning.
  std::vector<std::string> other_columns;
  // A list with more is refused.
  size_t max_cases = kMaxListCases;
};

// A row's cells by Column::name. An empty cell counts as absent.
using RowText = absl::flat_hash_map<std::string, std::string>;

// The row's cases, one for each pass that both it and `defaults` want.
// InvalidArgument's message begins with "<column>: ".
absl::StatusOr<std::vector<Case>> ParseRow(const RowText& row,
                                           const ListDefaults& defaults);

}  // namespace tunerd
