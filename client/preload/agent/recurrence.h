#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "tunerd/v1/problem.pb.h"

namespace tunerd::preload {

// Tells from a plan's executions when its size keeps coming back. Thread-safe.
//
// Steps cannot be seen, so a size must have run more often than a usual step
// runs a layer. For models that repeat a layer more, it must also have run
// twice as often as the layer's previous new size had when this one appeared.
class Recurrence {
 public:
  // For a new size that is answered from the entry of `tuned`.
  explicit Recurrence(const v1::Problem& tuned);

  // Counts an execution, and returns whether the size has come back by now.
  bool Count() { return ++*executions_ >= needed_; }

 private:
  const std::shared_ptr<std::atomic<uint64_t>> executions_;
  uint64_t needed_;
};

}  // namespace tunerd::preload
