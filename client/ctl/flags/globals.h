// The flags that every command takes.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/ctl/flags/flags.h"
#include "client/ctl/output/console.h"

namespace tunerd::ctl {

// An empty string means that the flag was not given.
struct Globals {
  // --socket, or TUNERD_SOCKET unless another flag chooses a daemon.
  std::string socket;
  std::string device;  // An ordinal, a UUID, or "replay:" and an absolute path.
  bool system = false;
  bool user = false;
  bool names_daemon = false;  // One of these four flags was given.
  Format format = Format::kTable;
};

void DeclareGlobals(const Flags& command_flags, Globals& globals);

// Call after parsing. Refuses flags that contradict each other, and fills in
// what follows from the others or from TUNERD_SOCKET.
absl::Status ResolveGlobals(Globals& globals);

}  // namespace tunerd::ctl
