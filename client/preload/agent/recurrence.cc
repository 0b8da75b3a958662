#include "client/preload/agent/recurrence.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "client/job/usage.h"
#include "conv/key.h"

namespace tunerd::preload {
namespace {

// The previous size may have run for a whole epoch.
constexpr uint64_t kMostExecutionsNeeded = 10 * kRecurringExecutions;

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
                       kRecurringExecutions, kMostExecutionsNeeded);
}

}  // namespace tunerd::preload
