#pragma once

#include <cstddef>
#include <deque>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "client/resolver/decisions.h"

namespace tunerd {

// The latest answers, so that asking again costs no call. Thread-safe.
class AnswerCache {
 public:
  // `max_bytes` counts serialized bytes.
  explicit AnswerCache(size_t max_answers = 1024, size_t max_bytes = 32 << 20)
      : max_answers_(max_answers), max_bytes_(max_bytes) {}

  // Null if unknown. A decision kept as swept is returned as a hit.
  SharedDecision Find(const std::string& question);

  // Ignores a decision without a pick: the daemon may have one by next time.
  void Keep(const std::string& question, const v1::Decision& decision);

 private:
  const size_t max_answers_;
  const size_t max_bytes_;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, SharedDecision> answers_
      ABSL_GUARDED_BY(mutex_);
  std::deque<std::string> oldest_first_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tunerd
