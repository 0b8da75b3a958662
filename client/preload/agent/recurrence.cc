#include "client/preload/agent/recurrence.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "conv/key.h"

namespace tunerd::preload {
namespace {

// One step of a deep network runs a layer up to 36 times, as in ResNet-152.
constexpr uint64_t kFewestExecutionsNeeded = 40;
// The previous size may have run for a whole epoch.
constexpr uint64_t kMostExecutionsNeeded = 400;

}  // namespace

Recurrence::Recurrence(const v1::Problem& tuned)
    : executions_(std::make_shared<std::atomic<uint64_t>>(0)) {
  // Never destroyed, as plans are built until the process ends.
  static auto& mutex = *new absl::Mutex;
  static auto& latest =
      *new std::map<std::string, std::shared_ptr<std::atomic<uint64_t>>>;
  const absl::MutexLock lock(&mutex);
  const auto previous = std::exchange(latest[ProblemKey(tuned)], executions_);
  needed_ = std::clamp(previous != nullptr ? 2 * previous->load() : 0,
                       kFewestExecutionsNeeded, kMostExecutionsNeeded);
}

}  // namespace tunerd::preload
