#include "server/sweeps/deepener.h"

#include "base/clock.h"
#include "base/proto_time.h"
#include "conv/key.h"
#include "server/common/log.h"
#include "tuner/search/sweep.h"

namespace tunerd {
namespace {

constexpr int kRefillSize = 16;
constexpr absl::Duration kRetryAfter = absl::Hours(1);
constexpr size_t kMaxTried = 8192;

}  // namespace

bool Deepener::Refill() {
  if (const absl::Time now = Clock::Steady().Now(); now >= forget_at_) {
    tried_.clear();
    forget_at_ = now + kRetryAfter;
  }
  if (tried_.size() >= kMaxTried) return false;
  std::vector<v1::CudnnVersion> cudnns;
  for (const v1::CudnnLibrary& library : inventory_.Libraries()) {
    cudnns.push_back(library.version());
  }
  const absl::StatusOr<std::vector<v1::Key>> keys = storage_.cache().Improvable(
      inventory_.model(), cudnns,
      static_cast<int>(tried_.size()) + kRefillSize);
  if (!keys.ok()) {
    LogWarning(absl::StrCat("cannot deepen: ", keys.status().message()));
    return false;
  }
  int fresh = 0;
  for (const v1::Key& key : *keys) {
    std::string text = FullKey(key);
    if (tried_.contains(text)) continue;
    if (fresh == kRefillSize || !Offer(key)) break;
    tried_.insert(std::move(text));
    ++fresh;
  }
  return fresh > 0;
}

// False if the queue has no room. A key that cannot be swept counts as offered.
bool Deepener::Offer(const v1::Key& key) {
  const absl::StatusOr<std::string> dir = inventory_.FolderFor(key.cudnn(), "");
  const absl::StatusOr<KeyState> state = storage_.Find(key);
  if (!dir.ok() || !state.ok() || !state->entry) return true;
  const SweepRequest request{
      .cudnn_dir = *dir,
      .effort = v1::EFFORT_DEEP,
      .budget = SweepOptions().budget,
      .replaces = FromProto(state->entry->measured_at())};
  return std::holds_alternative<SweepQueue::TicketId>(
      queue_.Submit(key, {.request = request}));
}

}  // namespace tunerd
