#include "server/sweeps/backoff.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "conv/decision.h"
#include "conv/key.h"

namespace tunerd {
namespace {

constexpr int kToleratedOfKey = 2;
// More than the three passes of one bad layer.
constexpr int kToleratedOfCudnn = 4;
constexpr absl::Duration kFirstPause = absl::Seconds(5);
constexpr absl::Duration kLongestPause = absl::Minutes(5);
constexpr size_t kMaxStreaks = 1024;

}  // namespace

std::optional<v1::Decision> Backoff::Check(const SweepQueue::Job& job) const {
  for (const auto& [streaks, name] :
       {std::pair(&by_cudnn_, job.request.cudnn_dir),
        std::pair(&by_key_, FullKey(job.key))}) {
    const auto found = streaks->find(name);
    if (found == streaks->end()) continue;
    const Streak& streak = found->second;
    const absl::Duration left = streak.paused_until - clock_.Now();
    if (left <= absl::ZeroDuration()) continue;
    return MissDecision(
        v1::MISS_REASON_BACKING_OFF,
        absl::StrCat("pausing for ",
                     absl::FormatDuration(absl::Ceil(left, absl::Seconds(1))),
                     " after ", streak.failures,
                     " failed sweeps; the last: ", streak.last.message()));
  }
  return std::nullopt;
}

int Backoff::Extend(Streaks& streaks, const std::string& name, int tolerated,
                    const absl::Status& why) {
  if (streaks.size() >= kMaxStreaks) streaks.clear();
  Streak& streak = streaks[name];
  streak.last = why;
  if (const int excess = ++streak.failures - tolerated; excess > 0) {
    streak.paused_until =
        clock_.Now() +
        std::min(kFirstPause * std::exp2(excess - 1), kLongestPause);
  }
  return streak.failures;
}

void Backoff::Failed(const SweepQueue::Job& job, const absl::Status& why) {
  // A worker that cannot start is no key's fault, and one client that repeats
  // a bad problem must not pause the others.
  if (absl::IsFailedPrecondition(why) ||
      Extend(by_key_, FullKey(job.key), kToleratedOfKey, why) == 1) {
    Extend(by_cudnn_, job.request.cudnn_dir, kToleratedOfCudnn, why);
  }
}

void Backoff::Succeeded(const SweepQueue::Job& job) {
  by_key_.erase(FullKey(job.key));
  by_cudnn_.erase(job.request.cudnn_dir);
}

}  // namespace tunerd
