#include "client/rpc/freeze_watch.h"

#include <utility>

#include "base/clock.h"

namespace tunerd {

FreezeWatch::FreezeWatch(absl::Duration period,
                         std::function<absl::Status(absl::Duration)> probe,
                         std::function<void()> on_frozen)
    : thread_([this, period, ask = std::move(probe),
               give_up = std::move(on_frozen)] {
        absl::Duration pause = period;
        for (int misses = 0; misses < kMisses;) {
          if (ended_.WaitForNotificationWithTimeout(pause)) return;
          const absl::Time start = Clock::Steady().Now();
          misses = ask(period).ok() ? 0 : misses + 1;
          pause = period - (Clock::Steady().Now() - start);
        }
        give_up();
      }) {}

FreezeWatch::~FreezeWatch() {
  ended_.Notify();
  thread_.join();
}

}  // namespace tunerd
