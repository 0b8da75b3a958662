// The legacy API's calls, the same for all three passes.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "dnn/legacy.h"

namespace tunerd {

// How many algorithms the pass has. Their ids count from 0.
int AlgorithmCount(v1::Pass pass);

// How an algorithm computes, as cuDNN documents it.
v1::Notes AlgorithmNotes(v1::Pass pass, v1::DataType dtype,
                         const v1::Algorithm& algorithm);

// What the _v7 heuristic suggests under the descriptor's math type, best first.
absl::StatusOr<std::vector<v1::Algorithm>> SuggestAlgorithms(
    const Cudnn& cudnn, cudnnHandle_t handle, const LegacyCall& call);

// What FindEx could run, in its order. It overwrites the output.
absl::StatusOr<std::vector<v1::Algorithm>> FindAlgorithms(
    const Cudnn& cudnn, cudnnHandle_t handle, const LegacyCall& call,
    const Buffers& buffers);

// Under the descriptor's math type. Unimplemented if the algorithm does not
// apply.
absl::StatusOr<uint64_t> WorkspaceBytes(const Cudnn& cudnn,
                                        cudnnHandle_t handle,
                                        const LegacyCall& call, int algorithm);

// Enqueues the algorithm on the handle's stream, with alpha 1 and beta 0.
absl::Status RunAlgorithm(const Cudnn& cudnn, cudnnHandle_t handle,
                          const LegacyCall& call, v1::DataType dtype,
                          int algorithm, const Buffers& buffers);

}  // namespace tunerd
