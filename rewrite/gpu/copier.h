// Launches the copy kernels through CUDA's driver, so that a job needs no CUDA
// runtime of ours beside its own.
#pragma once

#include <cuda.h>

#include "absl/status/statusor.h"
#include "rewrite/copy_launch.h"

namespace tunerd::rewrite {

// One copy, with its kernel loaded. Thread-safe.
class Copier {
 public:
  // Loads the kernel into the calling thread's context. Unimplemented if the
  // driver or the GPU cannot run it.
  static absl::StatusOr<Copier> Load(const CopyLaunch& launch);

  // Neither allocates nor waits, so it may be captured into a CUDA graph.
  // Internal if the driver refuses.
  absl::Status Enqueue(CUstream stream, void* outer, void* inner) const;

 private:
  Copier(const CopyLaunch& launch, CUfunction function)
      : launch_(launch), function_(function) {}

  CopyLaunch launch_;
  CUfunction function_;
};

}  // namespace tunerd::rewrite
