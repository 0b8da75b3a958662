#include "server/gpu/device.h"

#include "absl/strings/match.h"
#include "base/status.h"
#include "host/files.h"

namespace tunerd {

absl::StatusOr<ServedDevice> FindServedDevice(const DaemonOptions& options) {
  ServedDevice device;
  if (!options.replay_file.empty()) {
    device.replay_file = Absolute(options.replay_file);
    return device;
  }

  const absl::StatusOr<Gpu> gpu = FindGpu(options.device);
  // A worker given with --worker may have a GPU that NVML does not know.
  if (!gpu.ok() && !options.worker.empty() &&
      absl::StartsWith(options.device, "GPU-")) {
    device.uuid = options.device;
    return device;
  }
  RETURN_IF_ERROR(gpu.status());
  ASSIGN_OR_RETURN(const Driver driver, FindDriver());
  device.index = gpu->index;
  device.uuid = gpu->uuid;
  device.driver_version = driver.version;
  device.activity = [uuid = gpu->uuid] { return ReadActivity(uuid); };
  return device;
}

}  // namespace tunerd
