#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "tuner/verify/inspector.h"

namespace tunerd {

// An Inspector of GPU memory, which works on `stream`. That must outlive it.
absl::StatusOr<std::unique_ptr<Inspector>> NewCudaInspector(
    cudaStream_t stream);

}  // namespace tunerd
