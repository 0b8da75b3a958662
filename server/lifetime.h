// Decides when the daemon's process ends, and keeps systemd informed.
#pragma once

#include <functional>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace tunerd {

// From now on SIGTERM and SIGINT end AwaitStop, not the process.
absl::Status CatchStopSignals();

// What AwaitStop asks the daemon about once a second.
struct Vitals {
  // Whether there has been work since the last time.
  std::function<bool()> was_busy;
  // Not OK if the daemon cannot go on.
  std::function<absl::Status()> status;
  // Whether a call gets through in the time given.
  std::function<absl::Status(absl::Duration)> probe;
};

// Tells systemd that the daemon is ready, and feeds its watchdog whenever the
// probe succeeds. Returns OK when one of those signals comes or the daemon has
// not been busy for `idle_exit`, and otherwise the reason why it cannot go on.
//
// Once this returns, the process has 1.5 s to exit, and is then ended: no
// thread that waits for another process's lock can hold it up.
absl::Status AwaitStop(absl::Duration idle_exit, const Vitals& vitals);

}  // namespace tunerd
