#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "tunerd/v1/problem.pb.h"

namespace tunerd {

// Keeps a job whose input sizes vary from waiting at every step. A layer is a
// problem without its pass, batch and spatial sizes. Thread-safe.
class SizeLimit {
 public:
  static constexpr size_t kMaxSizes = 3;

  // Whether a miss of `problem` may wait: its input size is among the first
  // three that its layer has missed at. All passes of those sizes may, since a
  // network runs forward at every size before it runs backward at any.
  bool Admit(const v1::Problem& problem);

 private:
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, std::vector<std::string>> sizes_by_layer_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace tunerd
