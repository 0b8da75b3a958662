#include "client/size_limit.h"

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

bool SizeLimit::Beyond(const Sizing& sizing) const {
  const auto it = sizes_by_layer_.find(sizing.layer);
  return it != sizes_by_layer_.end() && it->second.size() == kMaxSizes &&
         std::ranges::count(it->second, sizing.size) == 0;
}

bool SizeLimit::Admit(const Sizing& miss) {
  const absl::MutexLock lock(&mutex_);
  if (Beyond(miss)) {
    if (!first_beyond_) first_beyond_.emplace(miss.layer, miss.pass);
    in_vain_ = true;
    return false;
  }
  std::vector<size_t>& sizes = sizes_by_layer_[miss.layer];
  if (std::ranges::count(sizes, miss.size) == 0) sizes.push_back(miss.size);
  return true;
}

bool SizeLimit::WorthAsking(const Sizing& question) {
  const absl::MutexLock lock(&mutex_);
  if (!in_vain_ || !Beyond(question) ||
      first_beyond_ == std::pair(question.layer, question.pass)) {
    return true;
  }
  if (++since_probe_ < interval_) return false;
  since_probe_ = 0;
  interval_ = std::min(2 * interval_, kLongestInterval);
  return true;
}

void SizeLimit::NoteHit() {
  const absl::MutexLock lock(&mutex_);
  in_vain_ = false;
  interval_ = kFirstInterval;
}

}  // namespace tunerd
