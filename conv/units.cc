#include "conv/units.h"

#include "absl/strings/str_format.h"

namespace tunerd {

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1024) return absl::StrFormat("%d B", bytes);
  auto value = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; value >= 1024; value /= 1024) ++prefix;
  return absl::StrFormat("%.1f %ciB", value, *prefix);
}

}  // namespace tunerd
