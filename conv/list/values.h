// The values of cells and flags, in the spellings that people use. Errors are
// InvalidArgument, and quote the text.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tunerd/v1/problem.pb.h"

namespace tunerd {

// The letters and digits of `text`, in lower case: "Out-Channels" and
// "out_channels" are one word.
std::string FoldWord(absl::string_view text);

// "64", "64.0", "6.4e1", "2,048".
absl::StatusOr<int64_t> ParseInteger(absl::string_view text);

// "3", "3x3", "3×3", "(3, 3)", "[3 3]".
absl::StatusOr<std::vector<int64_t>> ParseSizes(absl::string_view text);

absl::StatusOr<bool> ParseBool(absl::string_view text);
absl::StatusOr<v1::Api> ParseApi(absl::string_view text);
absl::StatusOr<v1::DataType> ParseDataType(absl::string_view text);
absl::StatusOr<v1::Layout> ParseLayout(absl::string_view text);
absl::StatusOr<v1::Mode> ParseMode(absl::string_view text);

// "fwd", "dgrad,wgrad", "all". The result is in that order, without repeats.
absl::StatusOr<std::vector<v1::Pass>> ParsePasses(absl::string_view text);

}  // namespace tunerd
