// Converts the shim's shadow of a graph into tunerd's messages.
#pragma once

#include "absl/status/statusor.h"
#include "client/preload/agent_api.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd::preload {

v1::Pass PassOf(ShadowPass pass);

// The canonical problem. InvalidArgument unless the graph says everything about
// a convolution that tunerd tunes, since cuDNN's defaults need not be tunerd's.
absl::StatusOr<v1::Problem> ProblemOf(const ShadowGraph& graph);

v1::TensorUids UidsOf(const ShadowGraph& graph);

}  // namespace tunerd::preload
