#pragma once

#include "client/preload/agent_api.h"

namespace tunerd::preload {

// Loads the agent, and with it gRPC, if a daemon listens or may be started, or
// if there is a frozen export. Otherwise warns once, returns null, and looks
// again every few seconds. Thread-safe, without a lock.
const Agent* LoadAgent();

// The agent must have been loaded. It has been if you hold one of its objects.
const Agent& LoadedAgent();

}  // namespace tunerd::preload
