#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/resolver/decisions.h"
#include "conv/nearest.h"

namespace tunerd {

// Answers about sizes that are not tuned, kept so that the sizes around them
// need no call. Thread-safe.
//
// An answer from the nearest tuned size shows that no nearer size is tuned. If
// 100 is answered from 128, then nothing between 79 and 127 has an entry, and
// those sizes may as well get the same answer. A miss shows the same of all
// sizes within kMaxSizeRatio, and an answer from the layer's only tuned size
// shows it of every other. So a size that has an entry is always asked about.
class LayerCache {
 public:
  // Other processes may tune the layer meanwhile.
  static constexpr absl::Duration kLifetime = absl::Seconds(60);
  static constexpr size_t kMaxAnswers = 8192;

  // `layer` holds the LayerKey, and all else of the question but the size.
  // Null if the daemon must be asked.
  SharedDecision Find(const std::string& layer, const InputSize& size,
                      absl::Time now);

  // `decision` is the answer for `size`: OUTCOME_NEAREST, or a miss because no
  // size is near.
  void Keep(const std::string& layer, const InputSize& size,
            SharedDecision decision, absl::Time now);

  // For when the layer has got another entry.
  void Forget(const std::string& layer);

 private:
  struct Answer {
    InputSize asked;
    double untuned_within;  // A SizeDistance from `asked`.
    absl::Time expiry;
    SharedDecision decision;
  };

  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, std::vector<Answer>> layers_
      ABSL_GUARDED_BY(mutex_);
  size_t answers_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tunerd
