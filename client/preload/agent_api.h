// The interface between the shim, libtunerd_preload.so, and the agent, which is
// in libtunerd_client.so. The shim may use only the C library, so the interface
// is plain data and functions. Both sides must be of the same release.
#pragma once

#include <cudnn.h>

#include <cstddef>
#include <cstdint>

#include "client/job/usage.h"
#include "client/preload/framework.h"

namespace tunerd::preload {

// The Shadow types are the shim's copies of what a program has set on the
// descriptors of a graph of one convolution.
enum class ShadowPass { kForward, kBackwardData, kBackwardFilter };

struct ShadowInts {
  static constexpr int kMost = 5;
  int count;
  int64_t values[kMost];
};

struct ShadowTensor {
  int dtype;  // A cudnnDataType_t.
  ShadowInts dims, strides;
  int64_t uid, alignment;
};

struct ShadowConvolution {
  int compute_type;  // A cudnnDataType_t.
  int mode;          // A cudnnConvolutionMode_t.
  ShadowInts pad_before, pad_after, stride, dilation;
};

struct ShadowGraph {
  ShadowPass pass;
  ShadowTensor x, w, y;
  ShadowConvolution convolution;
  cudnnHandle_t handle;
};

// A variant pack of three tensors. cuDNN has no call that reads one back.
struct ShadowPack {
  static constexpr int kTensors = 3;
  int64_t uids[kTensors];
  void* addresses[kTensors];
  void* workspace;
};

// A call of cudnnBackendFinalize on a heuristics descriptor.
struct HeuristicsCall {
  const ShadowGraph* shadow;
  cudnnBackendDescriptor_t graph;
  uint64_t graph_serial;  // Never 0, and never reused as addresses are.
  cudnnBackendHeurMode_t mode;
  Framework framework;
};

// A call of Find, FindEx or _v7.
struct SearchCall {
  ShadowPass pass;
  cudnnHandle_t handle;
  cudnnTensorDescriptor_t x;
  cudnnFilterDescriptor_t w;
  cudnnConvolutionDescriptor_t convolution;
  cudnnTensorDescriptor_t y;
  // Only FindEx has these.
  const void *x_data = nullptr, *w_data = nullptr, *y_data = nullptr;
  size_t workspace_bytes = SIZE_MAX;
  // Find allocates its own workspace, so the GPU's free memory is its limit.
  bool allocates = false;
  bool only_guesses = false;  // It is _v7, which would not measure.
};

struct SearchResult {
  int algorithm;
  cudnnMathType_t math_type;
  cudnnDeterminism_t determinism;
  float milliseconds;
  size_t workspace_bytes;
};

// The agent's objects, which the shim keeps with the descriptors they are for.
class GraphAnswer;    // For a heuristics descriptor.
struct ServedEngine;  // For an engine configuration that the answer filled.
class ServedPlan;     // For an execution plan of that configuration.

struct HeuristicsReply {
  GraphAnswer* answer = nullptr;
  // If not null, the shim counts there the executions of the plans that are
  // built from the results, whether those are the answer's or cuDNN's own.
  Usage* usage = nullptr;
};

// None of these throws. Null, 0 or false leaves the call to cuDNN.
struct Agent {
  HeuristicsReply (*answer)(const HeuristicsCall* call);
  // Answers CUDNN_ATTR_ENGINEHEUR_RESULTS. Returns the number of configurations
  // filled, or the number available if `most` is 0. Returns -1 on failure.
  int64_t (*results)(const GraphAnswer* answer, int64_t most,
                     const cudnnBackendDescriptor_t* configs);
  void (*release_answer)(GraphAnswer* answer);

  // For one of the results.
  ServedEngine* (*engine_of)(const GraphAnswer* answer, int64_t index);
  // Sets `config`, the engine's configuration, on `plan`.
  cudnnStatus_t (*set_engine)(const ServedEngine* engine,
                              cudnnBackendDescriptor_t config,
                              cudnnBackendDescriptor_t plan);
  ServedEngine* (*copy_engine)(const ServedEngine* engine);  // It may be null.
  void (*release_engine)(ServedEngine* engine);

  // For a plan of the engine that cuDNN has just finalized.
  ServedPlan* (*plan_of)(const ServedEngine* engine);
  // What to tell the program that asks for the plan's workspace size, of which
  // `own_bytes` is cuDNN's answer.
  int64_t (*report_workspace)(ServedPlan* plan, int64_t own_bytes);
  // Returns whether it has enqueued the pass in place of cudnnBackendExecute.
  // `pack` is null if the variant pack has no shadow.
  bool (*execute)(ServedPlan* plan, cudnnHandle_t handle,
                  const ShadowPack* pack);
  void (*release_plan)(ServedPlan* plan);

  // Returns how many results it wrote, or -1 if the call must fail.
  int (*search)(const SearchCall* call, int most, SearchResult* results);
};

}  // namespace tunerd::preload

// Null unless `release` is the agent's own.
extern "C" __attribute__((visibility("default"))) const tunerd::preload::Agent*
tunerd_preload_agent(const char* release);
