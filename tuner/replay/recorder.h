#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "tuner/runner.h"

namespace tunerd {

// A Runner that passes each step on to `inner`, which must outlive it, and
// appends every sweep to the recording at `path` as the sweep is closed. The
// file is created if absent. FailedPrecondition if it is no recording, or one
// of another device or cuDNN.
absl::StatusOr<std::unique_ptr<Runner>> NewRecorder(
    Runner& inner, const std::string& path, const v1::DeviceModel& device,
    const v1::CudnnVersion& cudnn);

}  // namespace tunerd
