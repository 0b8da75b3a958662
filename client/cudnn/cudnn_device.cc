#include "client/cudnn/cudnn_device.h"

#include <dlfcn.h>

#include <map>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "dnn/context.h"
#include "host/files.h"

namespace tunerd {
namespace {

std::string LoadedFolder(const Cudnn& cudnn) {
  Dl_info info = {};
  if (dladdr(reinterpret_cast<void*>(cudnn.GetVersion), &info) == 0) return "";
  // The file may be a link to a copy that has another name.
  const std::string folder = Canonical(ParentFolder(Absolute(info.dli_fname)));
  // A Protobuf string must be valid UTF-8.
  return ValidUtf8(folder) == folder ? folder : "";
}

}  // namespace

absl::StatusOr<CudaDevice> CallingThreadsDevice() {
  ASSIGN_OR_RETURN(const int ordinal, CurrentDevice());
  // Cached, because every query needs it and reading it takes a system call.
  // Each thread has its own cache, so a forked child finds no lock held.
  thread_local std::map<int, CudaDevice> devices;
  if (!devices.contains(ordinal)) {
    ASSIGN_OR_RETURN(CudaDevice device, IdentifyDevice(ordinal));
    devices[ordinal] = std::move(device);
  }
  return devices[ordinal];
}

absl::StatusOr<CallerIdentity> CudnnDevice::Identify() const {
  static const auto& folder = *new std::string(LoadedFolder(cudnn_));
  ASSIGN_OR_RETURN(const CudaDevice device, CallingThreadsDevice());
  CallerIdentity caller = {device.uuid, device.model};
  *caller.cudnn.mutable_version() = cudnn_.version();
  caller.cudnn.set_dir(folder);
  return caller;
}

absl::StatusOr<SynchronizeFn> CudnnDevice::PrepareToWait() const {
  cudaStream_t stream = nullptr;
  RETURN_IF_ERROR(
      cudnn_.Check(cudnn_.GetStream(handle_, &stream), "the handle's stream"));
  ASSIGN_OR_RETURN(const CudaContext context, CudaContext::Current());
  if (context.IsCapturing(stream)) {
    return absl::FailedPreconditionError("a CUDA graph is being captured");
  }
  return [context] { return context.Synchronize(); };
}

bool CudnnDevice::IsCapturing() const {
  cudaStream_t stream = nullptr;
  const absl::StatusOr<CudaContext> context = CudaContext::Current();
  return context.ok() &&
         cudnn_.GetStream(handle_, &stream) == CUDNN_STATUS_SUCCESS &&
         context->IsCapturing(stream);
}

const absl::StatusOr<const Cudnn*>& ProcessCudnn() {
  static const auto& cudnn = *new auto(Cudnn::Load());
  return cudnn;
}

}  // namespace tunerd
