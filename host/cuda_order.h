#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace tunerd {

// The UUIDs of the GPUs that CUDA shows this process, in CUDA's order and
// without their "GPU-" or "MIG-". Empty if there are none, or no driver. This
// starts the driver, though without a context, so the daemon must not call it.
std::vector<std::string> UuidsInCudaOrder();

// The 16 bytes of a UUID as NVML writes them after "GPU-" or "MIG-".
std::string FormatCudaUuid(absl::string_view bytes);

}  // namespace tunerd
