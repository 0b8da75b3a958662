// Checks the fields that apply to a whole request. Errors are InvalidArgument,
// and begin with the field's name. A bad problem fails only its own decision.
#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// These refuse a request with too many problems before they parse it, since a
// problem of two bytes takes a hundred times that in memory. For the same
// reason the unknown fields of a large request are dropped.
absl::Status ParseRequest(absl::string_view bytes, v1::DecideRequest& request);
absl::Status ParseRequest(absl::string_view bytes, v1::TuneRequest& request);
// The same for too many layers.
absl::Status ParseRequest(absl::string_view bytes,
                          v1::AddSavingsRequest& request);
// For the other requests, which hold no list and may have 64 KiB.
absl::Status ParseRequest(absl::string_view bytes,
                          google::protobuf::Message& request);

absl::Status CheckRequest(const v1::DecideRequest& request);
absl::Status CheckRequest(const v1::TuneRequest& request);

}  // namespace tunerd
