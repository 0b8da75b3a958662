// The daemon's settings. docs/daemon.md describes each.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/time/time.h"
#include "cache/cache.h"
#include "tuner/search/sweep.h"

namespace tunerd {

// On the clients' socket. A full batch of the largest problems takes half of
// it.
inline constexpr int kMaxMessageBytes = 1 << 20;
inline constexpr int kMaxBatch = 1024;

struct DaemonOptions {
  std::string device = "0";
  std::string replay_file;  // What follows "replay:" in `device`.
  std::string db;           // Empty: the usual place.
  std::string socket;       // Likewise.
  std::vector<std::string> cudnn_dirs;

  bool system = false;  // Serves all users, from the system's paths.
  bool user = false;    // Loads any cuDNN that a client names.
  absl::Duration idle_exit = absl::InfiniteDuration();

  SweepOptions sweep;  // Those of its fields that no request sets.
  std::string record;
  bool deepen = false;

  std::string worker;  // Empty: the one installed with the daemon.
  absl::Duration worker_idle = absl::Seconds(5);

  int max_queue = 4096;
  int max_waiting_calls = 512;
  Cache::Options cache;
  std::string metrics;

  std::string remote;  // Empty: no shared tier.
  std::string remote_password_file;
};

// Reads the command line, the environment and the config file. Gives the exit
// status instead if it has printed help, the version or a usage error.
std::variant<DaemonOptions, int> ParseDaemonOptions(int argc,
                                                    const char* const* argv);

}  // namespace tunerd
