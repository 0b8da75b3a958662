// Owners of the CUDA runtime's handles.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tunerd {

// In a Runner's codes: ResourceExhausted without memory, Unavailable if the GPU
// is another process's alone, and otherwise Aborted, since CUDA's other errors
// leave a context that cannot be trusted.
absl::Status CheckCuda(cudaError_t error, absl::string_view what);

template <auto Destroy>
struct CudaDeleter {
  template <typename T>
  void operator()(T* handle) const {
    Destroy(handle);
  }
};

using Stream = std::unique_ptr<CUstream_st, CudaDeleter<cudaStreamDestroy>>;
using Event = std::unique_ptr<CUevent_st, CudaDeleter<cudaEventDestroy>>;
template <typename T = char>
using DeviceMemory = std::unique_ptr<T, CudaDeleter<cudaFree>>;
// Host memory, at an address that the GPU can use too.
template <typename T>
using MappedMemory = std::unique_ptr<T, CudaDeleter<cudaFreeHost>>;

absl::StatusOr<Stream> NewStream();
absl::StatusOr<Event> NewEvent();

template <typename T = char>
absl::StatusOr<DeviceMemory<T>> NewDeviceMemory(size_t bytes = sizeof(T)) {
  void* data = nullptr;
  const absl::Status status =
      CheckCuda(cudaMalloc(&data, bytes), "allocating GPU memory");
  if (!status.ok()) return status;
  return DeviceMemory<T>(static_cast<T*>(data));
}

template <typename T>
absl::StatusOr<MappedMemory<T>> NewMappedMemory() {
  void* data = nullptr;
  const absl::Status status =
      CheckCuda(cudaHostAlloc(&data, sizeof(T), cudaHostAllocMapped),
                "allocating pinned memory");
  if (!status.ok()) return status;
  return MappedMemory<T>(new (data) T{});
}

}  // namespace tunerd
