#include "client/resolver/answer_cache.h"

namespace tunerd {

SharedDecision AnswerCache::Find(const std::string& question) {
  const absl::MutexLock lock(&mutex_);
  const auto found = answers_.find(question);
  return found != answers_.end() ? found->second : nullptr;
}

void AnswerCache::Keep(const std::string& question,
                       const v1::Decision& decision) {
  if (!decision.has_pick()) return;
  const auto kept = std::make_shared<v1::Decision>(decision);
  if (kept->outcome() == v1::OUTCOME_SWEPT) kept->set_outcome(v1::OUTCOME_HIT);

  const absl::MutexLock lock(&mutex_);
  if (!answers_.try_emplace(question, kept).second) return;
  oldest_first_.push_back(question);
  bytes_ += kept->ByteSizeLong();
  while (answers_.size() > max_answers_ || bytes_ > max_bytes_) {
    bytes_ -= answers_.extract(oldest_first_.front()).mapped()->ByteSizeLong();
    oldest_first_.pop_front();
  }
}

}  // namespace tunerd
