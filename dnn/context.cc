#include "dnn/context.h"

#include "base/shared_library.h"
#include "base/status.h"

namespace tunerd {
namespace {

absl::Status CheckCuda(CUresult result, const char* function) {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(function, " failed with CUDA error ", result));
}

}  // namespace

struct CudaContext::Functions {
  static absl::StatusOr<Functions> Load() {
    ASSIGN_OR_RETURN(const SharedLibrary library,
                     SharedLibrary::Open("libcuda.so.1"));
    Functions f{};
    for (const absl::Status& bound :
         {library.Bind("cuCtxGetCurrent", f.get_current),
          library.Bind("cuCtxSetCurrent", f.set_current),
          library.Bind("cuDevicePrimaryCtxRetain", f.retain_primary),
          library.Bind("cuStreamIsCapturing", f.is_capturing),
          library.Bind("cuMemGetInfo_v2", f.memory),
          library.Bind("cuCtxSynchronize", f.synchronize)}) {
      RETURN_IF_ERROR(bound);
    }
    return f;
  }

  CUresult (*get_current)(CUcontext*);
  CUresult (*set_current)(CUcontext);
  CUresult (*retain_primary)(CUcontext*, CUdevice);
  CUresult (*is_capturing)(CUstream, CUstreamCaptureStatus*);
  CUresult (*memory)(size_t* free, size_t* total);
  CUresult (*synchronize)();
};

absl::StatusOr<CudaContext> CudaContext::Current() {
  static const auto& functions = *new auto(Functions::Load());
  if (!functions.ok()) {
    return absl::FailedPreconditionError(functions.status().message());
  }
  CUcontext context = nullptr;
  RETURN_IF_ERROR(
      CheckCuda(functions->get_current(&context), "cuCtxGetCurrent"));
  if (context == nullptr) {
    RETURN_IF_ERROR(CheckCuda(functions->retain_primary(&context, 0),
                              "cuDevicePrimaryCtxRetain"));
    RETURN_IF_ERROR(
        CheckCuda(functions->set_current(context), "cuCtxSetCurrent"));
  }
  return CudaContext(*functions, context);
}

bool CudaContext::IsCapturing(CUstream stream) const {
  // Asked about the legacy stream, CUDA fails while a blocking one is captured.
  for (CUstream each : {stream, CU_STREAM_LEGACY}) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (functions_->is_capturing(each, &status) != CUDA_SUCCESS ||
        status != CU_STREAM_CAPTURE_STATUS_NONE) {
      return true;
    }
  }
  return false;
}

absl::StatusOr<uint64_t> CudaContext::FreeBytes() const {
  size_t free = 0;
  size_t total = 0;
  RETURN_IF_ERROR(CheckCuda(functions_->memory(&free, &total), "cuMemGetInfo"));
  return free;
}

absl::Status CudaContext::Synchronize() const {
  RETURN_IF_ERROR(
      CheckCuda(functions_->set_current(context_), "cuCtxSetCurrent"));
  return CheckCuda(functions_->synchronize(), "cuCtxSynchronize");
}

}  // namespace tunerd
