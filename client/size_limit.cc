#include "client/size_limit.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tunerd {
namespace {

// Padding is left out because some programs derive it from the input's size.
std::string LayerName(const v1::Problem& problem) {
  const auto join = [](const auto& numbers) {
    return absl::StrJoin(numbers, ",") + " ";
  };
  return absl::StrCat(join(problem.w().dims()), join(problem.stride()),
                      join(problem.dilation()), problem.groups(), " ",
                      problem.dtype(), " ", problem.layout(), " ",
                      problem.api());
}

std::string SizeName(const v1::Problem& problem) {
  return absl::StrJoin(problem.x().dims(), ",");
}

}  // namespace

bool SizeLimit::Beyond(const std::string& layer,
                       const std::string& size) const {
  const auto it = sizes_by_layer_.find(layer);
  return it != sizes_by_layer_.end() && it->second.size() == kMaxSizes &&
         std::ranges::count(it->second, size) == 0;
}

bool SizeLimit::Admit(const v1::Problem& problem) {
  const std::string layer = LayerName(problem);
  const std::string size = SizeName(problem);
  const absl::MutexLock lock(&mutex_);
  if (Beyond(layer, size)) {
    if (!first_beyond_) first_beyond_.emplace(layer, problem.pass());
    in_vain_ = true;
    return false;
  }
  std::vector<std::string>& sizes = sizes_by_layer_[layer];
  if (std::ranges::count(sizes, size) == 0) sizes.push_back(size);
  return true;
}

bool SizeLimit::WorthAsking(const v1::Problem& problem) {
  const absl::MutexLock lock(&mutex_);
  if (!in_vain_) return true;
  const std::string layer = LayerName(problem);
  if (first_beyond_ == std::pair(layer, problem.pass()) ||
      !Beyond(layer, SizeName(problem)))
    return true;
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
