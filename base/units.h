// Quantities as people read and write them. Errors are InvalidArgument.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace tunerd {

// "0 B", "512 B", "1.5 KiB", "5.0 GiB".
std::string FormatBytes(uint64_t bytes);

// "4096", "256MiB", "1.5 GiB", in any letter case. K, M, G and T count in
// 1024s, as KiB and its kin do; kB, MB, GB and TB count in 1000s.
absl::StatusOr<uint64_t> ParseBytes(absl::string_view text);

// Three digits: "8.70 µs", "149 µs", "1.23 ms", "12.5 s", "3.20 h", "41.0 d".
std::string FormatTime(absl::Duration time);

// A number and one of ms, s, m, min, h, d and w: "90s", "1.5 h", "30d".
absl::StatusOr<absl::Duration> ParseTime(absl::string_view text);

}  // namespace tunerd
