// When the daemon's process ends, and what systemd hears until then.
#pragma once

#include <functional>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace tunerd {

// From now on SIGTERM and SIGINT end AwaitStop, not the process.
absl::Status CatchStopSignals();

// Tells systemd that the daemon is ready, and feeds its watchdog, until one of
// those signals comes or `was_busy` has been false for `idle_exit`. That says
// whether there has been work since it was last asked.
//
// Once this returns, the process has 1.5 s to exit, and is then ended: no
// thread that waits for another process's lock can hold it up.
void AwaitStop(absl::Duration idle_exit, const std::function<bool()>& was_busy);

}  // namespace tunerd
