// Problem lists: CSV files whose rows describe layers as PyTorch does.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tunerd/v1/problem.pb.h"

namespace tunerd {

// One pass of one layer.
struct Case {
  std::string name;
  v1::Problem problem;  // Canonical: the key that PyTorch's call would have.
};

struct ProblemList {
  std::vector<Case> cases;  // Row by row, and within a row pass by pass.
  std::vector<std::string> warnings;
};

struct ListDefaults {
  // For rows that name no API.
  v1::Api api = v1::API_GRAPH;
  // The layer's passes that are wanted.
  std::vector<v1::Pass> passes = {v1::PASS_FWD, v1::PASS_DGRAD, v1::PASS_WGRAD};
};

// Reads a file's bytes. InvalidArgument names the line and the column.
absl::StatusOr<ProblemList> ParseProblemList(absl::string_view bytes,
                                             const ListDefaults& defaults = {});

}  // namespace tunerd
