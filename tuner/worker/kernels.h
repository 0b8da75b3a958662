// Launchers of the worker's own kernels. The GPU must be able to access every
// pointer.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "tuner/verify/reference.h"

namespace tunerd {

void LaunchFill(cudaStream_t stream, Format format, void* data, int64_t count,
                double scale, uint64_t seed);

// Adds to sums[i] the output at outputs[i].
void LaunchReference(cudaStream_t stream, const Geometry& geometry,
                     const Index* outputs, int count, Sum* sums);

struct ObserveJob {
  Format format;
  const void* output;
  int64_t span;
  Tally* tally;  // Added to.
  const void* guards[4];
  int64_t guard_bytes;
  uint32_t* trampled;  // One for each guard; added to.
  const int64_t* offsets;
  int sample_count;
  uint64_t* samples;
};
void LaunchObserve(cudaStream_t stream, const ObserveJob& job);

using Counter = decltype(Tally::digest);  // What CUDA's atomicAdd takes.

// Adds to `count` the elements for which Differs() holds.
void LaunchCountDifferent(cudaStream_t stream, Format format, const void* a,
                          const void* b, int64_t span, double most,
                          Counter* count);

// Shared by the host and the gate kernel.
struct GateState {
  uint32_t opened;     // Set by the host: gates up to this number may end.
  uint64_t held_ns;    // Set by the kernel: how long gates have held,
  uint64_t stolen_ns;  // and for how much of that they did not run.
};

// Holds the stream until gate `number` is opened or `timeout_ns` has passed.
void LaunchGate(cudaStream_t stream, volatile GateState* state, uint32_t number,
                uint64_t timeout_ns);

}  // namespace tunerd
