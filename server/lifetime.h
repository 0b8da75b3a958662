// Decides when the daemon's process ends, and keeps systemd informed.
#pragma once

#include <functional>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace tunerd {

// From now on SIGTERM and SIGINT end AwaitStop, not the process.
absl::Status CatchStopSignals();

// Tells systemd that the daemon is ready, and feeds its watchdog, until one of
// those signals comes or `was_busy` has been false for `idle_exit`. `was_busy`
// says whether there has been work since its last call.
//
// Once this returns, the process has 1.5 s to exit, and is then ended: no
// thread that waits for another process's lock can hold it up.
void AwaitStop(absl::Duration idle_exit, const std::function<bool()>& was_busy);

}  // namespace tunerd
