#include "server/storage/denials.h"

#include <algorithm>

#include "conv/select.h"

namespace tunerd {

bool DenialsCover(const v1::Key& key, absl::Span<const v1::Denial> denials) {
  return std::ranges::any_of(
      denials, [&](const v1::Denial& denial) { return Applies(denial, key); });
}

bool DeniesAWinner(const v1::Entry& entry,
                   absl::Span<const v1::Denial> denials) {
  const v1::Problem& problem = entry.key().problem();
  const auto& ranking = entry.ranking();
  for (auto denied = ranking.begin(); denied != ranking.end(); ++denied) {
    if (FindDenial(entry.key(), denied->choice(), denials) == nullptr) continue;
    if (std::none_of(ranking.begin(), denied, [&](const v1::Candidate& better) {
          return Covers(problem, better, *denied);
        })) {
      return true;
    }
  }
  return false;
}

}  // namespace tunerd
