// Which daemon a command talks to.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/ctl/command.h"
#include "client/ctl/flags/cudnn_choice.h"
#include "client/rpc/connection.h"

namespace tunerd::ctl {

// For a call that waits for no sweep.
inline constexpr absl::Duration kCallTimeout = absl::Seconds(60);

// A daemon that has answered.
struct Daemon {
  std::unique_ptr<Connection> connection;
  v1::GetStatusResponse status;
};

absl::StatusOr<Daemon> ConnectDaemon(const std::string& socket);

// Says so, if the daemon answers from a recording.
void NoteRecording(const Daemon& daemon, Console& out);

// A daemon, and what to tell it of ourselves.
struct Tuner {
  Daemon daemon;
  v1::Caller caller;
};

// The daemon on Globals::socket; else the system's for the GPU, if it runs and
// has the cuDNN; else the user's own, which is started if need be. Says which
// it is, and which cuDNN.
absl::StatusOr<Tuner> ConnectTuner(const Globals& globals,
                                   const CudnnChoice& cudnn, Console& out);

// Where a daemon is or would be.
struct Endpoint {
  enum class Owner { kSystem, kUser, kUnknown };

  std::string socket;
  Owner owner = Owner::kUnknown;
};

// The endpoints that `globals` covers, the system's first: without --device or
// --socket, those of every GPU and recording. Starts nothing, and needs a
// driver only for a --device that is a GPU.
absl::StatusOr<std::vector<Endpoint>> FindEndpoints(const Globals& globals);

}  // namespace tunerd::ctl
