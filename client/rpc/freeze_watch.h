// Tells a daemon that has frozen from one that is busy with a long call.
//
// gRPC's keepalive pings would do this, but a daemon of the first release hangs
// up on a client that sends them.
#pragma once

#include <functional>
#include <thread>

#include "absl/status/status.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"

namespace tunerd {

// While it exists, a thread probes the daemon at the end of every period. After
// kMisses failures in a row it calls `on_frozen` once, and ends.
//
// It counts probes and not time, so a client that was itself suspended for an
// hour blames nobody.
class FreezeWatch {
 public:
  static constexpr int kMisses = 4;

  // `probe` must return within the time that it is given.
  FreezeWatch(absl::Duration period,
              std::function<absl::Status(absl::Duration)> probe,
              std::function<void()> on_frozen);
  FreezeWatch(const FreezeWatch&) = delete;
  FreezeWatch& operator=(const FreezeWatch&) = delete;
  ~FreezeWatch();

 private:
  absl::Notification ended_;
  std::thread thread_;
};

}  // namespace tunerd
