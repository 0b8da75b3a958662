#pragma once

#include <string>

#include "absl/time/time.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// How a client behaves.
struct ClientSettings {
  bool disabled = false;
  // Prints each decision.
  bool log = false;
  // May start the user's own daemon.
  bool autostart = false;
  // Empty: the daemon is found by the GPU's UUID.
  std::string socket;
  // If not empty, an export that answers in place of any daemon.
  std::string frozen;
  // The folder that the job's processes share. Empty if there is none.
  std::string job_dir;
  v1::OnMiss on_miss = v1::ON_MISS_WAIT;
  // For all waits together.
  absl::Duration max_wait = absl::Seconds(60);
};

// From the TUNERD_ variables. A bad value leaves the default, and gets one
// warning in each job.
ClientSettings ReadClientSettings();

}  // namespace tunerd
