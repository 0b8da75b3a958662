#include "base/clock.h"

#include <ctime>

namespace tunerd {
namespace {

class PosixClock : public Clock {
 public:
  explicit PosixClock(clockid_t id) : id_(id) {}

  absl::Time Now() const override {
    timespec now{};
    clock_gettime(id_, &now);
    return absl::TimeFromTimespec(now);
  }

 private:
  const clockid_t id_;
};

}  // namespace

// Never destroyed, since other threads may read them while the process exits.
const Clock& Clock::Wall() {
  static const auto* const clock = new PosixClock(CLOCK_REALTIME);
  return *clock;
}

const Clock& Clock::Steady() {
  static const auto* const clock = new PosixClock(CLOCK_MONOTONIC);
  return *clock;
}

}  // namespace tunerd
