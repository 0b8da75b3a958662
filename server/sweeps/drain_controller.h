#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/common/options.h"
#include "server/gpu/device.h"
#include "server/sweeps/queue.h"

namespace tunerd {

// Makes the queue refuse sweeps while the GPU is drained. A drain is a marker
// file, so that it lasts across restarts. A user's own daemon obeys root's
// marker for the GPU as well as its own. Thread-safe.
class DrainController {
 public:
  // `queue` must outlive this.
  DrainController(const DaemonOptions& options, const ServedDevice& device,
                  SweepQueue& queue);

  // Whether Refresh must be called regularly. Root cannot call a user's daemon,
  // so that daemon has to look for the marker.
  bool needs_polling() const { return !system_marker_.empty(); }

  // Brings the queue up to date with the markers.
  void Refresh();

  // Creates or removes this daemon's marker. Lifting is FailedPrecondition
  // while root's marker keeps the GPU drained.
  absl::Status Set(bool drained);

  // From now on leaves the queue alone, so that a stopping daemon's queue is
  // not reopened.
  void Stop();

 private:
  void Apply() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string marker_;
  // Root's marker. Empty for the system's daemon and for a recording.
  const std::string system_marker_;
  SweepQueue& queue_;

  absl::Mutex mutex_;
  bool has_marker_ ABSL_GUARDED_BY(mutex_);
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tunerd
