// Which cuDNN the user means.
#pragma once

#include <optional>
#include <string>

#include "client/ctl/flags/flags.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd::ctl {

// A range of CudnnVersion.version, with both ends included.
struct VersionRange {
  int min = 0;
  int max = 0;

  bool Holds(const v1::CudnnVersion& cudnn) const {
    return cudnn.version() >= min && cudnn.version() <= max;
  }
};

// Parses "9.19.0", or a prefix such as "9.19" or "9" for every version under
// it.
absl::StatusOr<VersionRange> ParseVersions(absl::string_view text);

// The flag --cudnn: a version, a folder, or nothing.
class CudnnChoice {
 public:
  void Declare(const Flags& flags);
  absl::Status Set(absl::string_view text);

  bool given() const { return versions_ || !dir_.empty(); }

  // Finds the chosen cuDNN. It looks in the folder that was given, or else in
  // the Python environment and then the system. It forks, so call it before any
  // thread starts.
  absl::StatusOr<v1::CudnnLibrary> FindInstalled() const;

  // Picks the cuDNN to request from the daemon on `socket`, given
  // FindInstalled's result. If the daemon cannot serve it, returns
  // FailedPrecondition and lists what the daemon has.
  absl::StatusOr<v1::CudnnLibrary> Match(
      const absl::StatusOr<v1::CudnnLibrary>& installed,
      const std::string& socket, const v1::GetStatusResponse& daemon) const;

 private:
  std::string text_;
  std::optional<VersionRange> versions_;
  std::string dir_;
};

}  // namespace tunerd::ctl
