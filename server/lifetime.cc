#include "server/lifetime.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/time.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/clock.h"
#include "server/common/log.h"

namespace tunerd {
namespace {

// Never closed, since a signal can come at any time.
std::atomic<int> stop_event = -1;

void OnStopSignal(int) {
  const int saved = errno;
  eventfd_write(stop_event, 1);
  errno = saved;
}

void HandleSignal(int signal, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

}  // namespace

absl::Status CatchStopSignals() {
  stop_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (stop_event < 0) return absl::ErrnoToStatus(errno, "eventfd");
  HandleSignal(SIGTERM, OnStopSignal);
  HandleSignal(SIGINT, OnStopSignal);
  return absl::OkStatus();
}

void AwaitStop(absl::Duration idle_exit,
               const std::function<bool()>& was_busy) {
  absl::Duration tick = std::min(idle_exit / 4, absl::Seconds(5));
  if (uint64_t micros = 0; sd_watchdog_enabled(0, &micros) > 0) {
    tick = std::min(tick, absl::Microseconds(micros) / 3);
  }
  const timespec timeout = absl::ToTimespec(tick);

  sd_notify(0, "READY=1");
  absl::Time busy_at = Clock::Steady().Now();
  pollfd signalled = {.fd = stop_event, .events = POLLIN};
  while (ppoll(&signalled, 1, &timeout, nullptr) <= 0) {
    const absl::Time now = Clock::Steady().Now();
    if (was_busy()) busy_at = now;
    if (now - busy_at >= idle_exit) break;
    sd_notify(0, "WATCHDOG=1");
  }

  // A forced exit is safe: acknowledged results are already committed, and the
  // worker dies with the daemon.
  HandleSignal(SIGALRM, [](int) { _exit(0); });
  const itimerval limit = {.it_value = absl::ToTimeval(absl::Seconds(1.5))};
  setitimer(ITIMER_REAL, &limit, nullptr);
  sd_notify(0, "STOPPING=1");
  LogInfo(signalled.revents != 0 ? "stopping" : "stopping, since it is idle");
}

}  // namespace tunerd
