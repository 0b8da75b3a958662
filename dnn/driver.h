// The CUDA driver, loaded at run time. None of these calls needs a context.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tunerd/v1/problem.pb.h"

namespace tunerd {

struct CudaDevice {
  v1::DeviceModel model;
  std::string uuid;  // As nvidia-smi writes it: "GPU-..." or "MIG-...".
};

// FailedPrecondition, with advice, if there is no driver or no such device.
absl::StatusOr<CudaDevice> IdentifyDevice(int ordinal);

// The ordinal of the calling thread's device: that of its context, or 0 if it
// has none yet, as in the CUDA runtime.
absl::StatusOr<int> CurrentDevice();

// The newest CUDA that the driver runs: 13000 for 13.0.
absl::StatusOr<int> DriverCudaVersion();

}  // namespace tunerd
