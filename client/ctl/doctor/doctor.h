// `tunerctl doctor`: checks what tunerd depends on, and names the cause and the
// cure of each fault.
#pragma once

#include <string>

namespace tunerd::ctl {

// An empty string means that the user did not say. The caller has applied
// TUNERD_SOCKET and TUNERD_DB.
struct DoctorOptions {
  std::string socket;
  std::string device;  // An ordinal, a UUID or "replay:FILE".
  std::string db;
  std::string cudnn;             // The client's cuDNN: a version or a folder.
  bool system = false;           // Look only at the system's daemon.
  bool user = false;             // Look only at the user's own.
  std::string format = "table";  // Or "json" or "csv".
};

// Prints a row for each check to standard output, and starts no daemon. Returns
// the exit status: 1 if a check failed, 2 for wrong options, else 0.
int RunDoctor(const DoctorOptions& options);

}  // namespace tunerd::ctl
