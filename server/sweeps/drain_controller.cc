#include "server/sweeps/drain_controller.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "base/unique_fd.h"
#include "conv/decision.h"
#include "host/files.h"
#include "host/paths.h"
#include "server/common/log.h"

namespace tunerd {

DrainController::DrainController(const DaemonOptions& options,
                                 const ServedDevice& device, SweepQueue& queue)
    : marker_(DrainMarker(options.socket)),
      system_marker_(options.system || device.uuid.empty()
                         ? ""
                         : DrainMarker(SystemSocket(device.uuid))),
      queue_(queue),
      has_marker_(PathExists(marker_)) {}

void DrainController::Refresh() {
  const absl::MutexLock lock(&mutex_);
  if (!stopped_) Apply();
}

absl::Status DrainController::Set(bool drained) {
  const absl::MutexLock lock(&mutex_);
  if (stopped_) return absl::UnavailableError("the daemon is stopping");
  if (drained) {
    const UniqueFd file(open(
        marker_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644));
    if (!file.valid()) {
      return absl::ErrnoToStatus(errno, "cannot create " + marker_);
    }
  } else if (unlink(marker_.c_str()) != 0 && errno != ENOENT) {
    return absl::ErrnoToStatus(errno, "cannot remove " + marker_);
  }
  has_marker_ = drained;
  Apply();
  if (drained || !queue_.refusing()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the machine's owner has drained the GPU (", system_marker_,
                   " exists), and alone can lift that"));
}

void DrainController::Stop() {
  const absl::MutexLock lock(&mutex_);
  stopped_ = true;
}

void DrainController::Apply() {
  const bool drained =
      has_marker_ || (!system_marker_.empty() && PathExists(system_marker_));
  if (drained == queue_.refusing()) return;
  if (drained) {
    queue_.Refuse(
        MissDecision(v1::MISS_REASON_DRAINED,
                     "the GPU is drained: no sweeps until that is lifted"));
  } else {
    queue_.Reopen();
  }
  LogInfo(drained ? "drained" : "the drain is lifted");
}

}  // namespace tunerd
