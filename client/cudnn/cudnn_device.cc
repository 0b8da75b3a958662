#include "client/cudnn/cudnn_device.h"

#include <dlfcn.h>

#include <map>

#include "absl/synchronization/mutex.h"
#include "base/status.h"
#include "base/text.h"
#include "dnn/context.h"
#include "dnn/driver.h"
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

absl::StatusOr<CallerIdentity> CudnnDevice::Identify() const {
  static const auto& folder = *new std::string(LoadedFolder(cudnn_));
  ASSIGN_OR_RETURN(const int ordinal, CurrentDevice());
  // Cached, because every query needs it and reading it takes a system call.
  static auto& mutex = *new absl::Mutex;
  static auto& devices = *new std::map<int, CudaDevice>;
  const absl::MutexLock lock(&mutex);
  if (!devices.contains(ordinal)) {
    ASSIGN_OR_RETURN(devices[ordinal], IdentifyDevice(ordinal));
  }
  CallerIdentity caller = {devices[ordinal].uuid, devices[ordinal].model};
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
