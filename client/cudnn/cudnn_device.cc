#include "client/cudnn/cudnn_device.h"

#include <dlfcn.h>

#include <map>

#include "absl/synchronization/mutex.h"
#include "base/status.h"
#include "base/text.h"
#include "dnn/context.h"
#include "dnn/driver.h"
#include "host/environment.h"
#include "host/files.h"

namespace tunerd {
namespace {

std::string LoadedFolder(const Cudnn& cudnn) {
  Dl_info info = {};
  if (dladdr(reinterpret_cast<void*>(cudnn.GetVersion), &info) == 0) return "";
  // The file may be a link to a copy that has another name.
  const std::string folder = Canonical(ParentFolder(Absolute(info.dli_fname)));
  // Protobuf carries nothing else.
  return ValidUtf8(folder) == folder ? folder : "";
}

}  // namespace

absl::StatusOr<Platform> CudnnDevice::Identify() const {
  static const auto& folder = *new std::string(LoadedFolder(cudnn_));
  ASSIGN_OR_RETURN(const int ordinal, CurrentDevice());
  // It is asked for at every question, and some of it takes a system call.
  static auto& mutex = *new absl::Mutex;
  static auto& devices = *new std::map<int, CudaDevice>;
  const absl::MutexLock lock(&mutex);
  if (!devices.contains(ordinal)) {
    ASSIGN_OR_RETURN(devices[ordinal], IdentifyDevice(ordinal));
  }
  Platform platform = {devices[ordinal].uuid, devices[ordinal].model};
  *platform.cudnn.mutable_version() = cudnn_.version();
  platform.cudnn.set_dir(folder);
  return platform;
}

absl::StatusOr<Drain> CudnnDevice::PrepareToWait() const {
  cudaStream_t stream = nullptr;
  RETURN_IF_ERROR(
      cudnn_.Check(cudnn_.GetStream(handle_, &stream), "the handle's stream"));
  ASSIGN_OR_RETURN(const CudaContext context, CudaContext::Current());
  if (context.IsCapturing(stream)) {
    return absl::FailedPreconditionError("a CUDA graph is being captured");
  }
  return [context] { return context.Synchronize(); };
}

const absl::StatusOr<const Cudnn*>& ProcessCudnn() {
  static const auto& cudnn = *new auto(Cudnn::Load());
  return cudnn;
}

bool Tf32IsOverridden() {
  return EnvironmentValue("NVIDIA_TF32_OVERRIDE") == "0";
}

}  // namespace tunerd
