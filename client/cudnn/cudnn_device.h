#pragma once

#include "client/resolver/resolver.h"
#include "dnn/driver.h"
#include "dnn/library.h"

namespace tunerd {

// The calling thread's GPU, the process's cuDNN, and the stream of `handle`.
class CudnnDevice : public CallerDevice {
 public:
  CudnnDevice(const Cudnn& cudnn, cudnnHandle_t handle)
      : cudnn_(cudnn), handle_(handle) {}

  absl::StatusOr<CallerIdentity> Identify() const override;
  absl::StatusOr<SynchronizeFn> PrepareToWait() const override;

  // Whether a CUDA graph is being captured; see CudaContext::IsCapturing. False
  // if that cannot be found out.
  bool IsCapturing() const;

 private:
  const Cudnn& cudnn_;
  cudnnHandle_t handle_;
};

absl::StatusOr<CudaDevice> CallingThreadsDevice();

// The cuDNN that the process has loaded.
const absl::StatusOr<const Cudnn*>& ProcessCudnn();

}  // namespace tunerd
