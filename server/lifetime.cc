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

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "server/common/log.h"

namespace tunerd {
namespace {

// Long enough for a loaded machine. A stop signal waits for the probe.
constexpr absl::Duration kProbeTimeout = absl::Seconds(5);

// Never closed, since a signal can come at any time.
std::atomic<int> stop_event = -1;

void OnStopSignal(int) {
  const int saved = errno;
  eventfd_write(stop_event, 1);
  errno = saved;
}

template <int Status>
void ExitWith(int) {
  _exit(Status);
}

void HandleSignal(int signal, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

// Feeds systemd's watchdog, if there is one, for as long as calls get through.
class Watchdog {
 public:
  Watchdog() {
    if (uint64_t micros = 0; sd_watchdog_enabled(0, &micros) > 0) {
      interval_ = absl::Microseconds(micros) / 6;
    }
  }

  absl::Duration interval() const { return interval_; }

  void FeedIfDue(const Vitals& vitals) {
    if (Clock::Steady().Now() - fed_at_ < interval_) return;
    const absl::Status answered = vitals.probe(kProbeTimeout);
    if (answered.ok()) {
      sd_notify(0, "WATCHDOG=1");
      fed_at_ = Clock::Steady().Now();
    } else if (!starving_) {
      LogWarning(absl::StrCat(
          "the watchdog is not fed, because calls do not get through: ",
          answered.message()));
    }
    starving_ = !answered.ok();
  }

 private:
  absl::Duration interval_ = absl::InfiniteDuration();
  absl::Time fed_at_ = Clock::Steady().Now();
  bool starving_ = false;
};

}  // namespace

absl::Status CatchStopSignals() {
  stop_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (stop_event < 0) return absl::ErrnoToStatus(errno, "eventfd");
  HandleSignal(SIGTERM, OnStopSignal);
  HandleSignal(SIGINT, OnStopSignal);
  return absl::OkStatus();
}

absl::Status AwaitStop(absl::Duration idle_exit, const Vitals& vitals) {
  Watchdog watchdog;
  const timespec tick = absl::ToTimespec(
      std::min({idle_exit / 4, watchdog.interval(), absl::Seconds(1)}));

  sd_notify(0, "READY=1");
  absl::Status status;
  absl::Time busy_at = Clock::Steady().Now();
  pollfd signalled = {.fd = stop_event, .events = POLLIN};
  while (ppoll(&signalled, 1, &tick, nullptr) <= 0) {
    const absl::Time now = Clock::Steady().Now();
    if (vitals.was_busy()) busy_at = now;
    status = vitals.status();
    if (!status.ok() || now - busy_at >= idle_exit) break;
    watchdog.FeedIfDue(vitals);
  }

  // A forced exit is safe: acknowledged results are already committed, and the
  // worker dies with the daemon.
  HandleSignal(SIGALRM, status.ok() ? ExitWith<0> : ExitWith<1>);
  const itimerval limit = {.it_value = absl::ToTimeval(absl::Seconds(1.5))};
  setitimer(ITIMER_REAL, &limit, nullptr);
  sd_notify(0, "STOPPING=1");
  if (status.ok()) {
    LogInfo(signalled.revents != 0 ? "stopping" : "stopping, since it is idle");
  }
  return status;
}

}  // namespace tunerd
