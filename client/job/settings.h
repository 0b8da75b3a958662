// The one parser of the client's environment variables.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

struct ClientSettings {
  // How long the job may wait in all: `max_wait`, or zero if misses never wait.
  absl::Duration WaitBudget() const {
    return on_miss == v1::ON_MISS_WAIT ? max_wait : absl::ZeroDuration();
  }

  // Leave every choice to cuDNN's heuristic.
  bool disabled = false;
  // Print each decision.
  bool log = false;
  // Start the user's own daemon if no other can serve the job.
  bool autostart = false;
  // Run plain kernels only.
  bool no_rewrites = false;
  // Take no answer from another size of the layer.
  bool exact_sizes = false;
  // With `frozen`: a convolution that the file lacks fails.
  bool strict = false;
  // The most workspace that a served kernel or rewrite may need.
  std::optional<uint64_t> max_workspace;
  // The daemon to ask. If empty, it is found by the GPU's UUID.
  std::string socket;
  // If not empty, an export file that answers in place of any daemon.
  std::string frozen;
  // The folder that the job's processes share. Empty if there is none.
  std::string job_dir;
  v1::OnMiss on_miss = v1::ON_MISS_WAIT;
  // The limit for all waits together.
  absl::Duration max_wait = absl::Seconds(60);
};

// Values of environment variables, by the names in variables.h.
using VariableValues = std::map<std::string, std::string>;

struct ParsedSettings {
  ClientSettings settings;
  // A warning for each variable whose value was ignored, by its name.
  std::map<std::string, std::string> warnings;
};

// Parses the environment, and prints nothing. A value in `overrides` that is
// not empty takes the place of the environment's. A bad value leaves the
// setting at its default.
ParsedSettings ParseClientSettings(const VariableValues& overrides = {});

// ParseClientSettings, followed by its warnings. Each is printed once in a job.
ClientSettings ReadClientSettings();

// Parsers of single values, which flags use too. The error's message says what
// the value must be. A wait must be finite and not negative.
absl::StatusOr<v1::OnMiss> ParseOnMiss(absl::string_view text);
absl::StatusOr<absl::Duration> ParseMaxWait(absl::string_view text);
absl::StatusOr<uint64_t> ParseMaxWorkspace(absl::string_view text);

}  // namespace tunerd
