// How the flags of `tunerctl run` reach its job: as environment variables,
// which client/job/settings.cc parses in each of the job's processes.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/ctl/command.h"
#include "client/job/settings.h"

namespace tunerd::ctl {

// The folder that a job's processes share. The destructor deletes it.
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

// Sets the variables that a job inherits from this process.
// - `flags` holds the flags' values. An empty one leaves the variable as it is.
// - `preload` comes from PreloadList, and `socket` from JobSocket.
void ExportJobEnvironment(const VariableValues& flags,
                          const std::string& preload, const std::string& socket,
                          const JobFolder& folder);

// The same for a job that is served from `export_file` and asks no daemon.
void ExportFrozenJobEnvironment(const VariableValues& flags,
                                const std::string& preload,
                                const std::string& export_file,
                                const JobFolder& folder);

// LD_PRELOAD for the job: its current value, with this installation's preload
// library in place of any other copy. The library goes last, because a
// sanitizer must come first, but before any cuDNN, which would hide its
// functions.
absl::StatusOr<std::string> PreloadList();

// Copies an export, checking each line, so that all of a job's processes read
// the same kernels even if the original changes. Returns the number of its
// entries and pins. InvalidArgument names a bad line.
absl::StatusOr<size_t> CopyExport(const std::string& from,
                                  const std::string& to);

// The socket of the one daemon that `globals` confines the job to, or empty.
// For --user, starts that daemon, within `start_limit`. InvalidArgument if the
// flags cannot be met.
absl::StatusOr<std::string> JobSocket(const Globals& globals,
                                      absl::Duration start_limit);

}  // namespace tunerd::ctl
