#pragma once

#include <memory>

#include "tunerd/v1/problem.pb.h"

namespace tunerd::preload {

// Tells from a size's executions when it keeps coming back. Thread-safe.
//
// Steps cannot be seen, so a size must have run more often than a usual step
// runs a layer. For models that repeat a layer more, it must also have run
// twice as often as the layer's previous new size had when this one appeared.
class Recurrence {
 public:
  // For a plan of `problem`, which is answered from the entry of `tuned`. The
  // plans of a layer's latest size count together.
  Recurrence(const v1::Problem& problem, const v1::Problem& tuned);

  // Counts an execution, and returns true for the one that shows that the size
  // comes back. A captured one does, as nobody captures what runs once.
  bool Count(bool captured);

 private:
  struct Size;
  std::shared_ptr<Size> size_;
};

}  // namespace tunerd::preload
