// The parts of a denial as people write them. What is formatted here parses
// back to the same. Errors are InvalidArgument.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd::ctl {

// "eng23", "WINOGRAD".
std::string FormatKernel(const v1::Denial& denial);

// Sets the kernel and the API of `denial`, which has its pass. A bare number is
// of the API that `denial` has, by default an engine.
absl::Status ParseKernel(absl::string_view text, v1::Denial& denial);

// "9.19", "9.19.0", "9.8..9.14", "9.8..", "..9.14" or "all".
std::string FormatCudnnRange(const v1::Denial& denial);
absl::Status ParseCudnnRange(absl::string_view text, v1::Denial& denial);

}  // namespace tunerd::ctl
