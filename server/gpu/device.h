#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "host/gpus.h"
#include "server/common/options.h"

namespace tunerd {

// The GPU that a daemon serves, or the recording that stands for one.
struct ServedDevice {
  int index = 0;
  std::string uuid;            // Empty for a recording.
  std::string driver_version;  // Likewise.
  std::string replay_file;     // Absolute. Empty for a GPU.

  // Which processes use it now. Thread-safe, but too slow to call while
  // handling an RPC.
  std::function<absl::StatusOr<GpuActivity>()> activity = [] {
    return GpuActivity();
  };
};

// Finds the device that `options` names, without a worker.
absl::StatusOr<ServedDevice> FindServedDevice(const DaemonOptions& options);

}  // namespace tunerd
