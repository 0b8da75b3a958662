#include "server/sweeps/remeasure_throttle.h"

#include <algorithm>

#include "base/proto_time.h"
#include "conv/key.h"

namespace tunerd {
namespace {

constexpr absl::Duration kLeastRest = absl::Minutes(1);
// So repeating a slow sweep takes at most a twentieth of the time.
constexpr int kRestPerSweepTime = 20;
// More than a worker's context, which NVML counts as free before it exists.
constexpr double kContextBytes = 1 << 30;
constexpr size_t kMaxResting = 16384;

}  // namespace

bool RemeasureThrottle::Grant(const v1::Entry& entry, bool waiting) {
  if (entry.provisional() == v1::PROVISIONAL_UNSPECIFIED) return false;
  const absl::Time now = clock_.Now();
  const absl::Duration rest =
      std::max(kLeastRest, kRestPerSweepTime * FromProto(entry.sweep_time()));
  if (waiting && now < FromProto(entry.measured_at()) + rest) return false;

  const std::string key = FullKey(entry.key());
  absl::MutexLock lock(&mutex_);
  if (const auto resting = not_before_.find(key);
      resting != not_before_.end() && now < resting->second) {
    return false;
  }
  if (not_before_.size() >= kMaxResting) not_before_.clear();
  not_before_[key] = now + rest;
  return true;
}

bool HasMoreMemory(const v1::Entry& entry, const GpuActivity& activity,
                   const SweepOptions& options) {
  const double usable = static_cast<double>(activity.free_bytes) -
                        kContextBytes -
                        static_cast<double>(options.reserve_bytes);
  return usable * options.memory_fraction >
         static_cast<double>(entry.memory_limit_bytes());
}

}  // namespace tunerd
