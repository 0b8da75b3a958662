#pragma once

#include "client/preload/agent_api.h"

namespace tunerd::preload {

// Loads the agent if a daemon listens or may be started; that is what brings
// gRPC into the process. Null otherwise, after one warning; it then looks again
// every few seconds. Thread-safe, without a lock.
const Agent* LoadAgent();

// For those who hold one of the agent's objects, so that it must be loaded.
const Agent& LoadedAgent();

}  // namespace tunerd::preload
