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
// Kernels that would take long and cannot win are left out (forecast.h).
Baselines RunSurvey(SweepSession& session);

// Runs the postponed kernels that could win, and those that are of use to some
// caller while they take little time in all. RunSurvey() ends with this.
void ResumePostponed(SweepSession& session, const Baselines& baselines);

// Runs the heuristic's first few kernels for the recipe that is the session's
// scope.
void SurveyRecipe(SweepSession& session);

// Goes on with one setting of each other engine that uses the tensor cores, and
// with the first of each class in which the recipe could beat `plain`.
void WidenRecipeSurvey(SweepSession& session, absl::Span<Trial* const> plain);

}  // namespace tunerd
