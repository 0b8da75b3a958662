#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "tunerd/v1/problem.pb.h"

namespace tunerd {

// A problem as two hashes and a pass. The layer leaves out the batch and
// spatial sizes, and the padding, which some programs derive from them.
struct Sizing {
  size_t layer;
  size_t size;
  v1::Pass pass;
};

Sizing SizingOf(const v1::Problem& problem);

// Keeps a job whose input sizes vary from waiting, and from asking in vain, at
// every step. Thread-safe.
class SizeLimit {
 public:
  static constexpr size_t kMaxSizes = 3;
  static constexpr int kFirstInterval = 32;
  static constexpr int kLongestInterval = 1024;
  static constexpr int kGrace = 100;

  // Notes a miss, and returns whether it may wait: its size is among the first
  // three that its layer has missed at. All passes of those sizes may, since a
  // network runs forward at every size before it runs backward at any.
  bool Admit(const Sizing& miss);

  // Whether to ask the daemon at all. Such a job is bound by the host, where a
  // question costs about as much as cuDNN's heuristic, and its step is either
  // known throughout or not at all. So after a miss beyond the limit, layers
  // beyond it are left out until the next hit, but for the layer and pass that
  // got there first, which begin a step, and one question in an interval that
  // doubles. Counting, unlike a clock, makes runs repeat.
  //
  // A layer that hits at a size other than its three was tuned ahead, perhaps
  // unlike the layer that begins a step. It is not left out until it has missed
  // kGrace times in a row: the hit may also be an earlier run's leftover.
  bool WorthAsking(const Sizing& question);

  void NoteHit(const std::optional<Sizing>& hit);

 private:
  struct Layer {
    bool MissedAt(size_t size) const;
    bool Beyond(size_t size) const;

    std::vector<size_t> sizes;  // The first at which it missed.
    int grace = 0;              // Misses left before it may be left out.
  };

  absl::Mutex mutex_;
  absl::flat_hash_map<size_t, Layer> layers_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::pair<size_t, v1::Pass>> first_beyond_
      ABSL_GUARDED_BY(mutex_);
  bool in_vain_ ABSL_GUARDED_BY(mutex_) = false;
  int interval_ ABSL_GUARDED_BY(mutex_) = kFirstInterval;
  int since_probe_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tunerd
