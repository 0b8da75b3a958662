// The engines of a graph: which there are, and choice <-> configuration.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "dnn/graph.h"
#include "tunerd/worker/worker.pb.h"

namespace tunerd {

// What a heuristic suggests, in its order.
absl::StatusOr<std::vector<worker::Offer>> Suggest(const Graph& graph,
                                                   cudnnBackendHeurMode_t mode);

// Every engine that accepts the graph, with the ranges of its knobs.
absl::StatusOr<std::vector<worker::Offer>> ListEngines(const Graph& graph);

// Sets and finalizes `config`, a new CUDNN_BACKEND_ENGINECFG_DESCRIPTOR.
// Unimplemented if the engine refuses the graph or the knobs.
absl::Status Configure(const Graph& graph, const v1::Engine& engine,
                       Descriptor& config);

// How the engine of a configuration computes.
absl::StatusOr<v1::Notes> ReadNotes(const Graph& graph,
                                    const Descriptor& config);

}  // namespace tunerd
