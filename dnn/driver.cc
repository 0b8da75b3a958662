#include "dnn/driver.h"

#include <cuda.h>

#include "absl/strings/match.h"
#include "base/shared_library.h"
#include "base/status.h"
#include "host/cuda_order.h"

namespace tunerd {
namespace {

struct CudaDriver {
  decltype(&cuInit) init;
  decltype(&cuGetErrorString) error_string;
  decltype(&cuDriverGetVersion) version;
  decltype(&cuCtxGetDevice) context_device;
  decltype(&cuDeviceGet) device;
  decltype(&cuDeviceGetName) name;
  decltype(&cuDeviceGetAttribute) attribute;
  decltype(&cuDeviceGetUuid) uuid;

  absl::Status Check(CUresult result) const {
    if (result == CUDA_SUCCESS) return absl::OkStatus();
    const char* text = nullptr;
    error_string(result, &text);
    return absl::FailedPreconditionError(absl::StrCat(
        "CUDA finds no usable GPU (", text != nullptr ? text : "error",
        ", code ", result, "); see what nvidia-smi says"));
  }
};

absl::StatusOr<CudaDriver> BindDriver() {
  const absl::StatusOr<SharedLibrary> library =
      SharedLibrary::Open("libcuda.so.1");
  if (!library.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("NVIDIA's driver is not installed (",
                     library.status().message(), "); install it"));
  }
  CudaDriver driver{};
  for (const absl::Status& bound :
       {library->Bind("cuInit", driver.init),
        library->Bind("cuGetErrorString", driver.error_string),
        library->Bind("cuDriverGetVersion", driver.version),
        library->Bind("cuCtxGetDevice", driver.context_device),
        library->Bind("cuDeviceGet", driver.device),
        library->Bind("cuDeviceGetName", driver.name),
        library->Bind("cuDeviceGetAttribute", driver.attribute),
        // This version tells a MIG slice from its GPU.
        library->Bind("cuDeviceGetUuid_v2", driver.uuid)}) {
    if (!bound.ok()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "NVIDIA's driver is too old (", bound.message(), "); update it"));
    }
  }
  RETURN_IF_ERROR(driver.Check(driver.init(0)));
  return driver;
}

const absl::StatusOr<CudaDriver>& LoadedDriver() {
  static const auto& driver = *new absl::StatusOr<CudaDriver>(BindDriver());
  return driver;
}

}  // namespace

absl::StatusOr<CudaDevice> IdentifyDevice(int ordinal) {
  ASSIGN_OR_RETURN(const CudaDriver driver, LoadedDriver());
  CUdevice device = 0;
  RETURN_IF_ERROR(driver.Check(driver.device(&device, ordinal)));
  char name[256] = {};
  CUuuid uuid{};
  int major = 0;
  int minor = 0;
  int sm_count = 0;
  for (const CUresult result :
       {driver.name(name, sizeof name - 1, device), driver.uuid(&uuid, device),
        driver.attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                         device),
        driver.attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                         device),
        driver.attribute(&sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                         device)}) {
    RETURN_IF_ERROR(driver.Check(result));
  }
  CudaDevice identity;
  identity.model.set_name(name);
  identity.model.set_compute_capability(major * 10 + minor);
  identity.model.set_sm_count(sm_count);
  identity.uuid =
      absl::StrCat(absl::StrContains(name, " MIG ") ? "MIG-" : "GPU-",
                   FormatCudaUuid({uuid.bytes, sizeof uuid.bytes}));
  return identity;
}

absl::StatusOr<int> CurrentDevice() {
  ASSIGN_OR_RETURN(const CudaDriver driver, LoadedDriver());
  CUdevice device = 0;
  return driver.context_device(&device) == CUDA_SUCCESS ? device : 0;
}

absl::StatusOr<int> DriverCudaVersion() {
  ASSIGN_OR_RETURN(const CudaDriver driver, LoadedDriver());
  int version = 0;
  RETURN_IF_ERROR(driver.Check(driver.version(&version)));
  return version;
}

}  // namespace tunerd
