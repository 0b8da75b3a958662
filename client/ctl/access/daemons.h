// Which daemon a command talks to.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/ctl/flags/cudnn_choice.h"
#include "client/ctl/flags/globals.h"
#include "client/rpc/connection.h"
#include "host/paths.h"

namespace tunerd::ctl {

// For a call that waits for no sweep.
inline constexpr absl::Duration kCallTimeout = absl::Seconds(60);

// A connection to a daemon, with the status that it reported.
struct ConnectedDaemon {
  std::unique_ptr<Connection> connection;
  v1::GetStatusResponse status;
};

absl::StatusOr<ConnectedDaemon> ConnectDaemon(const std::string& socket);

// Tells the user if the daemon answers from a recording.
void NoteRecording(const ConnectedDaemon& daemon, Console& out);

// A daemon, and the caller's identity to send with each request.
struct TunerClient {
  ConnectedDaemon daemon;
  v1::Caller caller;
};

// Connects to the first of these that applies, and tells the user which daemon
// and cuDNN that is:
// 1. the daemon on Globals::socket;
// 2. the system's daemon for the GPU, if it runs and has the cuDNN;
// 3. the user's own daemon, which is started if necessary.
absl::StatusOr<TunerClient> ConnectTuner(const Globals& globals,
                                         const CudnnChoice& cudnn,
                                         Console& out);

// The socket of a daemon, which may not be running.
struct Endpoint {
  enum class Owner { kSystem, kUser, kUnknown };

  std::string socket;
  Owner owner = Owner::kUnknown;
};

// The endpoints that `globals` covers, the system's first: without --device or
// --socket, those of every GPU and recording. Starts nothing, and needs a
// driver only for a --device that is a GPU.
//
// A socket that is gone counts if a file has its name followed by `remnant`.
absl::StatusOr<std::vector<Endpoint>> FindEndpoints(
    const Globals& globals, const std::string& remnant = DrainMarker(""));

// Returns the running daemon whose cache is `path`, among those that `globals`
// selects. Empty if there is none, or if `db` (the flag --db) was given.
absl::StatusOr<std::optional<ConnectedDaemon>> DaemonOfCache(
    const Globals& globals, const std::string& db, const std::string& path);

}  // namespace tunerd::ctl
