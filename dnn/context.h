// The CUDA context that a cuDNN handle's user works in.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "absl/status/statusor.h"

namespace tunerd {

// Uses, and does not own, a context. Errors are FailedPrecondition.
class CudaContext {
 public:
  // The calling thread's. A thread that has none gets the first device's
  // primary context, as it would from its next call into the CUDA runtime.
  static absl::StatusOr<CudaContext> Current();

  // Whether synchronizing could break the capture of a CUDA graph: `stream`, or
  // any blocking stream, is being captured. Call it on the context's thread.
  bool IsCapturing(CUstream stream) const;

  // Likewise on the context's thread.
  absl::StatusOr<uint64_t> FreeBytes() const;

  // Makes this the calling thread's context, and waits for all its work.
  absl::Status Synchronize() const;

 private:
  struct Functions;

  CudaContext(const Functions& functions, CUcontext context)
      : functions_(&functions), context_(context) {}

  const Functions* functions_;
  CUcontext context_;
};

}  // namespace tunerd
