#include "server/storage/denials.h"

#include <algorithm>

#include "conv/select.h"

namespace tunerd {
namespace {

bool DeniesABestOf(
    const v1::Key& key,
    const google::protobuf::RepeatedPtrField<v1::Candidate>& ranking,
    absl::Span<const v1::Denial> denials) {
  for (auto denied = ranking.begin(); denied != ranking.end(); ++denied) {
    if (FindDenial(key, denied->choice(), denials) == nullptr) continue;
    if (std::none_of(ranking.begin(), denied, [&](const v1::Candidate& better) {
          return Covers(key.problem(), better, *denied);
        })) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool DenialsCover(const v1::Key& key, absl::Span<const v1::Denial> denials) {
  return std::ranges::any_of(
      denials, [&](const v1::Denial& denial) { return Applies(denial, key); });
}

bool DeniesAWinner(const v1::Entry& entry,
                   absl::Span<const v1::Denial> denials) {
  return DeniesABestOf(entry.key(), entry.ranking(), denials) ||
         DeniesABestOf(entry.key(), entry.rewrites(), denials);
}

}  // namespace tunerd
