#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

struct Tuning {
  std::vector<v1::Decision> decisions;  // One for each problem.
  absl::Duration elapsed;               // The worker's start included.
};

// Has a new daemon, with an empty cache in `folder`, answer `request`.
absl::StatusOr<Tuning> TuneFromEmptyCache(
    const std::string& folder, const std::vector<std::string>& daemon_flags,
    const v1::TuneRequest& request);

}  // namespace tunerd
