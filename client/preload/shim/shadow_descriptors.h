// What the shim knows of a program's backend descriptors. A descriptor without
// a note is none of the shim's business, so to forget one is always safe.
//
// There is no lock, for forks and for the sake of the calls that come with
// every execution. Threads may use different descriptors at once, and read the
// same.
#pragma once

#include "client/preload/agent_api.h"

namespace tunerd::preload {

struct ShadowDescriptor {
  cudnnBackendDescriptorType_t type;
  uint64_t serial;

  // Of these, a descriptor has what its type calls for.
  NotedTensor tensor;
  NotedGraph graph;  // A convolution and an operation fill in their parts.
  // For heuristics.
  cudnnBackendDescriptor_t asked_graph;
  uint64_t asked_serial;
  cudnnBackendHeurMode_t mode;
  GraphAnswer* answer;  // Owned. With one, cuDNN has not finalized it.
  // For an engine configuration. Owned.
  LoadablePlan* stored_plan;
};

// A blank note for a descriptor that has none. Null if there is no room.
ShadowDescriptor* AddShadow(cudnnBackendDescriptor_t descriptor,
                            cudnnBackendDescriptorType_t type);

// Null if it has none.
ShadowDescriptor* FindShadow(cudnnBackendDescriptor_t descriptor);

// Frees its note, if it has one, and what that owns.
void Forget(cudnnBackendDescriptor_t descriptor);

}  // namespace tunerd::preload
