// The first part of every sweep: one run of what cuDNN itself suggests.
#pragma once

#include <vector>

#include "tuner/measure/baselines.h"
#include "tuner/measure/session.h"

namespace tunerd {

// How many of the heuristic's kernels cudnn.benchmark times.
inline constexpr int kBenchmarkLimit = 10;

// The arithmetic that the problem's queries can ask for, its own first.
std::vector<v1::DataType> ComputeTypes(const v1::Problem& problem);

// Runs each of these once:
// - Legacy API: the algorithms of _v7 and FindEx, under each math type.
// - Graph API: the heuristic's first ten, its first of each class of
//   constraints, one setting of each other engine, and a kernel that needs
//   almost no workspace.
// Kernels that would take seconds and cannot win are left out (forecast.h).
Baselines RunSurvey(SweepSession& session);

// A shorter survey for the recipe that is the session's scope: the heuristic's
// first few, and one setting of each other engine that uses the tensor cores.
// `plain` are the trials that it must beat.
void SurveyRecipe(SweepSession& session, absl::Span<Trial* const> plain);

}  // namespace tunerd
