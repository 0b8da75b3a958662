// cuDNN's backend descriptors are opaque, so the shim keeps a shadow of each
// one that matters: a copy of what the program has set on it. A descriptor
// without a shadow goes to cuDNN untouched, so removing a shadow is always
// safe.
//
// The table has no lock, because a forked child could inherit it held, and
// because every execution of a plan makes calls that look here. Threads may
// change different descriptors at once, and may read the same one.
#pragma once

#include "client/preload/agent_api.h"

namespace tunerd::preload {

struct ShadowDescriptor {
  cudnnBackendDescriptorType_t type;
  uint64_t serial;

  // The descriptor's type decides which of the fields below are used.
  ShadowTensor tensor;
  ShadowGraph graph;  // A convolution and an operation fill in their parts.
  ShadowPack pack;
  // For heuristics.
  cudnnBackendDescriptor_t asked_graph;
  uint64_t asked_serial;
  cudnnBackendHeurMode_t mode;
  bool asked;            // The agent has been asked.
  GraphAnswer* answer;   // Owned. If set, cuDNN's finalize was skipped.
  Usage* usage;          // For heuristics, an engine configuration or a plan.
  ServedEngine* engine;  // For an engine configuration or a plan. Owned.
  ServedPlan* plan;      // For a finalized plan. Owned.
};

// Adds an empty shadow for a descriptor that has none. Null if there is no
// room.
ShadowDescriptor* AddShadow(cudnnBackendDescriptor_t descriptor,
                            cudnnBackendDescriptorType_t type);

// Null if it has none.
ShadowDescriptor* FindShadow(cudnnBackendDescriptor_t descriptor);

// Frees the descriptor's shadow, if it has one, with all that the shadow owns.
void RemoveShadow(cudnnBackendDescriptor_t descriptor);

}  // namespace tunerd::preload
