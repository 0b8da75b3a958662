// What `tunerctl run` puts into its job's environment.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/ctl/command.h"

namespace tunerd::ctl {

// The folder that a job's processes share. Deleted with all it holds.
class JobFolder {
 public:
  JobFolder() = default;
  JobFolder(const JobFolder&) = delete;
  JobFolder& operator=(const JobFolder&) = delete;
  ~JobFolder();

  absl::Status Create();

  // Empty until created.
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// LD_PRELOAD for the job: what the variable holds now, with this
// installation's preload library in place of any other copy. That goes last,
// since a sanitizer must be first, but before a cuDNN, which would hide it.
absl::StatusOr<std::string> PreloadList();

// Copies an export, checking each line, so that a job's late processes read
// what its first did. Returns the number of its entries and pins.
// InvalidArgument names a bad line.
absl::StatusOr<size_t> CopyExport(const std::string& from,
                                  const std::string& to);

// The socket of the one daemon that `globals` confines the job to, or empty.
// For --user, starts that daemon, within `start_limit`. InvalidArgument if the
// flags cannot be met.
absl::StatusOr<std::string> JobSocket(const Globals& globals,
                                      absl::Duration start_limit);

}  // namespace tunerd::ctl
