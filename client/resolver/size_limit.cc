#include "client/resolver/size_limit.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/types/span.h"

namespace tunerd {

Sizing SizingOf(const v1::Problem& problem) {
  return {absl::HashOf(absl::MakeConstSpan(problem.w().dims()),
                       absl::MakeConstSpan(problem.stride()),
                       absl::MakeConstSpan(problem.dilation()),
                       problem.groups(), problem.dtype(), problem.layout()),
          absl::HashOf(absl::MakeConstSpan(problem.x().dims())),
          problem.pass()};
}

bool SizeLimit::Layer::MissedAt(size_t size) const {
  return std::ranges::count(sizes, size) > 0;
}

bool SizeLimit::Layer::Beyond(size_t size) const {
  return sizes.size() == kMaxSizes && !MissedAt(size);
}

bool SizeLimit::Admit(const Sizing& miss) {
  const absl::MutexLock lock(&mutex_);
  Layer& layer = layers_[miss.layer];
  if (layer.Beyond(miss.size)) {
    if (!first_beyond_) first_beyond_.emplace(miss.layer, miss.pass);
    if (layer.grace > 0) --layer.grace;
    in_vain_ = true;
    return false;
  }
  if (!layer.MissedAt(miss.size)) layer.sizes.push_back(miss.size);
  return true;
}

bool SizeLimit::WorthAsking(const Sizing& question) {
  const absl::MutexLock lock(&mutex_);
  if (!in_vain_) return true;
  const Layer& layer = layers_[question.layer];
  if (!layer.Beyond(question.size) || layer.grace > 0 ||
      first_beyond_ == std::pair(question.layer, question.pass)) {
    return true;
  }
  if (++since_probe_ < interval_) return false;
  since_probe_ = 0;
  interval_ = std::min(2 * interval_, kLongestInterval);
  return true;
}

void SizeLimit::NoteHit(const std::optional<Sizing>& hit) {
  const absl::MutexLock lock(&mutex_);
  in_vain_ = false;
  interval_ = kFirstInterval;
  if (!hit) return;
  Layer& layer = layers_[hit->layer];
  if (!layer.MissedAt(hit->size)) layer.grace = kGrace;
}

}  // namespace tunerd
