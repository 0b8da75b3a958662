// Checks the fields that apply to a whole request. Errors are InvalidArgument,
// and begin with the field's name. A bad problem fails only its own decision.
#pragma once

#include "absl/status/status.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

absl::Status CheckRequest(const v1::DecideRequest& request);
absl::Status CheckRequest(const v1::TuneRequest& request);

}  // namespace tunerd
