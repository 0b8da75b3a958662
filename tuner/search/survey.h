// The first part of every sweep: one run of what cuDNN itself suggests.
#pragma once

#include <vector>

#include "tuner/measure/session.h"

namespace tunerd {

// How many of the heuristic's kernels cudnn.benchmark times.
inline constexpr int kBenchmarkLimit = 10;

// The arithmetic that the problem's queries can ask for, its own first.
std::vector<v1::DataType> ComputeTypes(const v1::Problem& problem);

struct Survey {
  // The heuristic's first pick that cuDNN builds. Null if it has none.
  Trial* baseline = nullptr;
  // What a job that benchmarks would have chosen among.
  std::vector<Trial*> rivals;
};

// Legacy: what _v7 and FindEx give under each math type. Graph: the heuristic's
// first ten, one setting of each other engine, the first of each class, and a
// last resort that needs next to no workspace.
Survey RunSurvey(SweepSession& session);

}  // namespace tunerd
