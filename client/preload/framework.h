#pragma once

namespace tunerd::preload {

// What the caller of a heuristics query does with the results, which decides
// what it may be served; see docs/frameworks.md.
enum class Framework {
  // It executes the plans that it builds from them. That holds for ONNX
  // Runtime, and is assumed of a program that links cuDNN, as PyTorch does.
  kKeepsPlans,
  // XLA, in JAX or TensorFlow. It keeps an engine's number, knobs and workspace
  // size, and builds another plan from those, perhaps in another process.
  //
  // It must not wait for a sweep. It asks under a lock that another of its
  // threads needs while that one times a kernel, so it would count the wait as
  // that kernel's time and keep a slower one.
  kXla,
  // Any other program that finds cuDNN with dlsym. It may do either.
  kUnknown,
};

}  // namespace tunerd::preload
