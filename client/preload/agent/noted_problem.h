// From the shim's notes to tunerd's vocabulary.
#pragma once

#include "absl/status/statusor.h"
#include "client/preload/agent_api.h"
#include "client/resolver/size_limit.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd::preload {

v1::Pass PassOf(NotedPass pass);

// The canonical problem. InvalidArgument unless the graph says everything about
// a convolution that tunerd tunes, since cuDNN's defaults need not be tunerd's.
absl::StatusOr<v1::Problem> ProblemOf(const NotedGraph& graph);

// Far cheaper than by way of ProblemOf.
Sizing SizingOf(const NotedGraph& graph);

v1::TensorUids UidsOf(const NotedGraph& graph);

}  // namespace tunerd::preload
