#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "conv/nearest.h"
#include "tunerd/v1/export.pb.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// An export file, held in memory. It answers like a daemon that holds only this
// export and cannot sweep. Thread-safe.
class FrozenExport {
 public:
  // InvalidArgument names the bad line.
  static absl::StatusOr<FrozenExport> Read(const std::string& path);

  // The problems must be canonical, and the caller's cuDNN fully named.
  std::vector<v1::Decision> Decide(const v1::DeviceModel& device,
                                   const v1::DecideRequest& request) const;

 private:
  v1::Decision Miss(const v1::Key& key) const;

  // By FullKey. The lines hold entries with their plans.
  absl::flat_hash_map<std::string, v1::ExportLine> entries_;
  absl::flat_hash_map<std::string, v1::Pin> pins_;
  std::vector<v1::Denial> denials_;
  SizeIndex sizes_;
};

}  // namespace tunerd
