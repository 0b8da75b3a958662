// The interface between the shim, libtunerd_preload.so, and the agent, which is
// in libtunerd_client.so. The shim has nothing but the C library, so this is
// plain data and functions. It holds within one release only.
#pragma once

#include <cudnn.h>

#include <cstddef>
#include <cstdint>

namespace tunerd::preload {

enum class NotedPass { kForward, kBackwardData, kBackwardFilter };

// What a program has set on the descriptors of a graph of one convolution.
struct NotedNumbers {
  static constexpr int kMost = 5;
  int count;
  int64_t values[kMost];
};

struct NotedTensor {
  int dtype;  // A cudnnDataType_t.
  NotedNumbers dims, strides;
  int64_t uid, alignment;
};

struct NotedConvolution {
  int compute_type;  // A cudnnDataType_t.
  int mode;          // A cudnnConvolutionMode_t.
  NotedNumbers pad_before, pad_after, stride, dilation;
};

struct NotedGraph {
  NotedPass pass;
  NotedTensor x, w, y;
  NotedConvolution convolution;
  cudnnHandle_t handle;
};

// The finalizing of a heuristics descriptor.
struct HeuristicsCall {
  const NotedGraph* noted;
  cudnnBackendDescriptor_t graph;
  uint64_t graph_serial;  // Unlike its address, never used again. Not 0.
  cudnnBackendHeurMode_t mode;
};

// A call of Find, FindEx or _v7.
struct SearchCall {
  NotedPass pass;
  cudnnHandle_t handle;
  cudnnTensorDescriptor_t x;
  cudnnFilterDescriptor_t w;
  cudnnConvolutionDescriptor_t convolution;
  cudnnTensorDescriptor_t y;
  // FindEx alone has these.
  const void *x_data = nullptr, *w_data = nullptr, *y_data = nullptr;
  size_t workspace_bytes = SIZE_MAX;
  // Find allocates its own workspace, so the GPU's free memory is its limit.
  bool allocates = false;
};

struct SearchResult {
  int algorithm;
  cudnnMathType_t math_type;
  cudnnDeterminism_t determinism;
  float milliseconds;
  size_t workspace_bytes;
};

// The agent's objects, which the shim keeps with the descriptors they are for.
class GraphAnswer;
struct LoadablePlan;

// None of these throws. Null or 0 leaves the call to cuDNN.
struct Agent {
  GraphAnswer* (*answer)(const HeuristicsCall* call);
  // CUDNN_ATTR_ENGINEHEUR_RESULTS. Returns how many it gave, or with `most` 0
  // how many there are; -1 if it cannot.
  int64_t (*results)(const GraphAnswer* answer, int64_t most,
                     const cudnnBackendDescriptor_t* configs);
  void (*release_answer)(GraphAnswer* answer);

  // The stored plan of one of the results.
  LoadablePlan* (*plan_of)(const GraphAnswer* answer, int64_t index);
  // Sets it on `plan`, in place of the engine configuration.
  cudnnStatus_t (*set_plan)(const LoadablePlan* stored,
                            cudnnBackendDescriptor_t plan);
  void (*release_plan)(LoadablePlan* stored);

  // Returns how many results it wrote.
  int (*search)(const SearchCall* call, int most, SearchResult* results);
};

}  // namespace tunerd::preload

// Null unless `release` is the agent's own.
extern "C" __attribute__((visibility("default"))) const tunerd::preload::Agent*
tunerd_preload_agent(const char* release);

// Completes the job's log, as exit() would. For tunerd.enable(), which has the
// log read before that.
extern "C" __attribute__((visibility("default"))) void tunerd_preload_flush();
