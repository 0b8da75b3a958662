#pragma once

#include "client/resolver/resolver.h"
#include "dnn/library.h"

namespace tunerd {

// The calling thread's GPU, the process's cuDNN, and the stream of `handle`.
class CudnnDevice : public CallerDevice {
 public:
  CudnnDevice(const Cudnn& cudnn, cudnnHandle_t handle)
      : cudnn_(cudnn), handle_(handle) {}

  absl::StatusOr<Platform> Identify() const override;
  absl::StatusOr<Drain> PrepareToWait() const override;

 private:
  const Cudnn& cudnn_;
  cudnnHandle_t handle_;
};

// The cuDNN that the process has loaded.
const absl::StatusOr<const Cudnn*>& ProcessCudnn();

// Whether NVIDIA_TF32_OVERRIDE forbids TF32 to the whole process.
bool Tf32IsOverridden();

}  // namespace tunerd
