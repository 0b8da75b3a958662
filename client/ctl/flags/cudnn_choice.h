// Which cuDNN the user means.
#pragma once

#include <optional>
#include <string>

#include "client/ctl/command.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd::ctl {

// Of CudnnVersion.version, both ends included.
struct VersionRange {
  int min = 0;
  int max = 0;

  bool Holds(const v1::CudnnVersion& cudnn) const {
    return cudnn.version() >= min && cudnn.version() <= max;
  }
};

// "9.19.0", or "9.19" or "9" for all that begin so.
absl::StatusOr<VersionRange> ParseVersions(absl::string_view text);

// The flag --cudnn: a version, a folder, or nothing.
class CudnnChoice {
 public:
  void Declare(const Flags& flags);
  absl::Status Set(absl::string_view text);

  bool given() const { return versions_ || !dir_.empty(); }

  // The library that is meant, among those that this user would load: the
  // folder given, the Python environment's, the system's. It forks, so call it
  // before any thread starts.
  absl::StatusOr<v1::CudnnLibrary> FindInstalled() const;

  // What to ask of `daemon`, given FindInstalled's result. NotFound, listing
  // what the daemon has, if it cannot serve that.
  absl::StatusOr<v1::CudnnLibrary> Match(
      const absl::StatusOr<v1::CudnnLibrary>& installed,
      const v1::GetStatusResponse& daemon) const;

 private:
  std::string text_;
  std::optional<VersionRange> versions_;
  std::string dir_;
};

}  // namespace tunerd::ctl
