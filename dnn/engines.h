// The engines of a graph: which there are, and choice <-> configuration.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "dnn/graph.h"
#include "tunerd/worker/worker.pb.h"

namespace tunerd {

// A finalized CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR.
absl::StatusOr<Descriptor> AskHeuristic(const Graph& graph,
                                        cudnnBackendHeurMode_t mode);

// What a heuristic suggests, in its order.
absl::StatusOr<std::vector<worker::Offer>> Suggest(const Graph& graph,
                                                   cudnnBackendHeurMode_t mode);

// Every kernel of every engine that accepts the graph and keeps its inputs'
// type: the knobs that choose the kernel are set, and those that say how to
// launch it are given as ranges.
absl::StatusOr<std::vector<worker::Offer>> ListKernels(const Graph& graph);

// Sets and finalizes `config`, a new CUDNN_BACKEND_ENGINECFG_DESCRIPTOR.
// Unimplemented if the engine refuses the graph or the knobs.
absl::Status Configure(const Graph& graph, const v1::Engine& engine,
                       Descriptor& config);

// The same in two steps, for filling several configurations with one choice.
struct ConfigParts {
  Descriptor engine;
  std::vector<Descriptor> knobs;
};
absl::StatusOr<ConfigParts> BuildConfigParts(const Graph& graph,
                                             const v1::Engine& engine);
absl::Status Configure(const ConfigParts& parts, Descriptor& config);

// How the engine of a configuration computes.
absl::StatusOr<v1::Notes> ReadNotes(const Graph& graph,
                                    const Descriptor& config);

}  // namespace tunerd
