// Quantities as people read them.
#pragma once

#include <cstdint>
#include <string>

namespace tunerd {

// "0 B", "512 B", "1.5 KiB", "5.0 GiB".
std::string FormatBytes(uint64_t bytes);

}  // namespace tunerd
