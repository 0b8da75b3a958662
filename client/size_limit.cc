#include "client/size_limit.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tunerd {

bool SizeLimit::Admit(const v1::Problem& problem) {
  const auto join = [](const auto& numbers) {
    return absl::StrJoin(numbers, ",") + " ";
  };
  // Padding is left out because some programs derive it from the input's size.
  const std::string layer =
      absl::StrCat(join(problem.w().dims()), join(problem.stride()),
                   join(problem.dilation()), problem.groups(), " ",
                   problem.dtype(), " ", problem.layout(), " ", problem.api());
  const std::string size = join(problem.x().dims());

  const absl::MutexLock lock(&mutex_);
  std::vector<std::string>& sizes = sizes_by_layer_[layer];
  if (std::ranges::find(sizes, size) != sizes.end()) return true;
  if (sizes.size() == kMaxSizes) return false;
  sizes.push_back(size);
  return true;
}

}  // namespace tunerd
