#include "client/preload/agent/recurrence.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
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

struct Recurrence::Size {
  const std::string key;
  const uint64_t needed;
  std::atomic<uint64_t> executions = 0;
  std::atomic<bool> came_back = false;
};

Recurrence::Recurrence(const v1::Problem& problem, const v1::Problem& tuned) {
  // Never destroyed, as plans are built until the process ends.
  static auto& mutex = *new absl::Mutex;
  static auto& latest = *new std::map<std::string, std::shared_ptr<Size>>;
  std::string key = ProblemKey(problem);
  const absl::MutexLock lock(&mutex);
  std::shared_ptr<Size>& size = latest[ProblemKey(tuned)];
  if (size == nullptr || size->key != key) {
    const uint64_t previous = size != nullptr ? size->executions.load() : 0;
    size.reset(new Size{std::move(key),
                        std::clamp(2 * previous, kFewestExecutionsNeeded,
                                   kMostExecutionsNeeded)});
  }
  size_ = size;
}

bool Recurrence::Count(bool captured) {
  return (++size_->executions >= size_->needed || captured) &&
         !size_->came_back.exchange(true);
}

}  // namespace tunerd::preload
