#pragma once

#include <vector>

#include "tuner/measure/trial.h"

namespace tunerd {

// The kernels that a job would run without tunerd. The winner must not be
// slower than these.
struct Baselines {
  // The heuristic's first pick that cuDNN builds. Null if it has none.
  Trial* heuristic = nullptr;
  // The kernels that cudnn.benchmark or FindEx would choose among.
  std::vector<Trial*> benchmarked;
};

}  // namespace tunerd
