#include "host/nvml.h"

#include "base/shared_library.h"
#include "base/status.h"

namespace tunerd::nvml {
namespace {

const char* FixForInit(Result result) {
  switch (result) {
    case kDriverNotLoaded:
      return "load it with `sudo modprobe nvidia`, or reboot after installing "
             "it; give a container the GPU with `--gpus all`";
    case kVersionMismatch:
      return "it was upgraded while running, so reboot";
    case kNoPermission:
      return "give this user access to /dev/nvidia*";
    default:
      return "see what nvidia-smi and dmesg say";
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<const Session>> Session::Open() {
  std::unique_ptr<Session> session(new Session);
  if (const absl::Status status = session->Load(); !status.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "no NVIDIA driver (", status.message(),
        "); install a current one from https://www.nvidia.com/drivers, or give "
        "a container the GPU with `--gpus all`"));
  }
  if (const Result result = session->init_(); result != kSuccess) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the NVIDIA driver does not work (", session->error_string_(result),
        "); ", FixForInit(result)));
  }
  session->initialized_ = true;
  return session;
}

// NVML counts its users, so sessions may overlap, also with the host program's.
Session::~Session() {
  if (initialized_) shutdown_();
}

absl::Status Session::Check(Result result, absl::string_view what) const {
  if (result == kSuccess) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the NVIDIA driver cannot give ", what, " (",
                   error_string_(result), "); see what nvidia-smi says"));
}

absl::Status Session::Load() {
  ASSIGN_OR_RETURN(const SharedLibrary library,
                   SharedLibrary::Open("libnvidia-ml.so.1"));
  absl::Status status;
  const auto bind = [&](const char* symbol, auto& function) {
    status.Update(library.Bind(symbol, function));
  };
  bind("nvmlInit_v2", init_);
  bind("nvmlShutdown", shutdown_);
  bind("nvmlErrorString", error_string_);
  bind("nvmlSystemGetDriverVersion", driver_version);
  bind("nvmlSystemGetCudaDriverVersion", cuda_version);
  bind("nvmlDeviceGetCount_v2", count);
  bind("nvmlDeviceGetHandleByIndex_v2", by_index);
  bind("nvmlDeviceGetHandleByUUID", by_uuid);
  bind("nvmlDeviceGetUUID", uuid);
  bind("nvmlDeviceGetName", name);
  bind("nvmlDeviceGetMigMode", mig_mode);
  bind("nvmlDeviceGetMaxMigDeviceCount", max_slices);
  bind("nvmlDeviceGetMigDeviceHandleByIndex", slice);
  bind("nvmlDeviceGetMemoryInfo", memory);
  library.Bind("nvmlDeviceGetMemoryInfo_v2", memory_v2).IgnoreError();
  bind("nvmlDeviceGetComputeMode", compute_mode);
  bind("nvmlDeviceGetComputeRunningProcesses_v2", processes);
  return status;
}

}  // namespace tunerd::nvml
