// Recording files; recording.proto gives the format.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tunerd/worker/recording.pb.h"

namespace tunerd {

// Format 2 adds rewrites.
inline constexpr int kRecordingFormat = 2;

struct Recording {
  worker::Header header;
  std::vector<worker::Sweep> sweeps;
};

// NotFound if the file cannot be opened; InvalidArgument names the bad line.
absl::StatusOr<Recording> ReadRecording(const std::string& path);

// The same for the first line alone.
absl::StatusOr<worker::Header> ReadRecordingHeader(const std::string& path);

// The device that a recording answers as. No real GPU has its name, so its
// entries are never served to one.
v1::DeviceModel ReplayDevice(const worker::Header& header);

}  // namespace tunerd
