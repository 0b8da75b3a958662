#include "client/resolver/layer_cache.h"

#include <utility>

namespace tunerd {

SharedDecision LayerCache::Find(const std::string& layer, const InputSize& size,
                                absl::Time now) {
  const absl::MutexLock lock(&mutex_);
  const auto found = layers_.find(layer);
  if (found == layers_.end()) return nullptr;
  answers_ -= std::erase_if(
      found->second, [&](const Answer& each) { return each.expiry <= now; });

  NearestSearch search(size);
  SharedDecision nearest;
  SharedDecision miss;
  for (const Answer& answer : found->second) {
    const v1::Decision& decision = *answer.decision;
    const bool untuned =
        decision.only_tuned_size()
            ? size != InputSize::Of(decision.tuned_problem())
            : SizeDistance(answer.asked, size) < answer.untuned_within;
    if (!untuned) continue;
    if (!decision.has_tuned_problem()) {
      miss = answer.decision;
    } else if (search.Consider(InputSize::Of(decision.tuned_problem()))) {
      nearest = answer.decision;
    }
  }
  return nearest != nullptr ? nearest : miss;
}

void LayerCache::Keep(const std::string& layer, const InputSize& size,
                      SharedDecision decision, absl::Time now) {
  const double untuned_within =
      decision->has_tuned_problem()
          ? SizeDistance(size, InputSize::Of(decision->tuned_problem()))
          : kMaxSizeRatio;
  const absl::MutexLock lock(&mutex_);
  if (answers_ == kMaxAnswers) {
    layers_.clear();
    answers_ = 0;
  }
  layers_[layer].push_back(
      {size, untuned_within, now + kLifetime, std::move(decision)});
  ++answers_;
}

void LayerCache::Forget(const std::string& layer) {
  const absl::MutexLock lock(&mutex_);
  if (auto node = layers_.extract(layer)) answers_ -= node.mapped().size();
}

}  // namespace tunerd
