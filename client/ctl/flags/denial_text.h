// Parses and formats the arguments of `tunerctl deny`. Formatted text parses
// back to the same value. Errors are InvalidArgument.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd::ctl {

// "eng23", "WINOGRAD".
std::string FormatKernel(const v1::Denial& denial);

// Sets the kernel and the API of `denial`, whose pass must be set. A bare
// number is an engine, or an algorithm if `denial` already has the legacy API.
absl::Status ParseKernel(absl::string_view text, v1::Denial& denial);

// "9.19", "9.19.0", "9.8..9.14", "9.8..", "..9.14" or "all".
std::string FormatCudnnRange(const v1::Denial& denial);
absl::Status ParseCudnnRange(absl::string_view text, v1::Denial& denial);

}  // namespace tunerd::ctl
