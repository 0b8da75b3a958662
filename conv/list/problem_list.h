// Problem lists: CSV files whose rows describe layers as PyTorch does.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "conv/list/columns.h"

namespace tunerd {

// Room for kMaxListCases rows of a dump, which have about 250 bytes each.
inline constexpr size_t kMaxListBytes = size_t{32} << 20;

struct ProblemList {
  std::vector<Case> cases;  // Row by row, and within a row pass by pass.
  std::vector<std::string> warnings;
};

// Reads a file's bytes. InvalidArgument names the line and the column, or the
// limit that the list is past.
absl::StatusOr<ProblemList> ParseProblemList(absl::string_view bytes,
                                             const ListDefaults& defaults = {});

// A list that ParseProblemList reads back as the same cases. Neighbours that
// differ only in their pass share a row, if they come in the order fwd, dgrad,
// wgrad.
std::string FormatProblemList(absl::Span<const Case> cases);

}  // namespace tunerd
