#include "tuner/worker/handles.h"

#include "base/status.h"

namespace tunerd {

absl::Status CheckCuda(cudaError_t error, absl::string_view what) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Clears the error, which the next launch would
                       // otherwise report.
  const std::string message =
      absl::StrCat(what, ": ", cudaGetErrorString(error));
  switch (error) {
    case cudaErrorMemoryAllocation:
      return absl::ResourceExhaustedError(message);
    case cudaErrorDevicesUnavailable:
      return absl::UnavailableError(message);
    default:
      return absl::AbortedError(message);
  }
}

absl::StatusOr<Stream> NewStream() {
  cudaStream_t stream = nullptr;
  RETURN_IF_ERROR(
      CheckCuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking),
                "creating a stream"));
  return Stream(stream);
}

absl::StatusOr<Event> NewEvent() {
  cudaEvent_t event = nullptr;
  RETURN_IF_ERROR(CheckCuda(cudaEventCreate(&event), "creating an event"));
  return Event(event);
}

}  // namespace tunerd
