#include "dnn/library.h"

#include <filesystem>
#include <memory>

#include "base/libc_dlsym.h"
#include "base/shared_library.h"
#include "base/status.h"

namespace tunerd {
namespace {

// cuDNN opens NVRTC by name, and NVRTC its built-ins. In Python's wheels their
// run paths may not lead there: cuDNN 9.1's has nvrtc/lib for cuda_nvrtc/lib.
// A library that is loaded already is always found.
void LoadCompiler(const std::string& dir) {
  for (const char* sibling : {"cu13", "cuda_nvrtc"}) {
    std::error_code absent;
    for (const auto& file : std::filesystem::directory_iterator(
             absl::StrCat(dir, "/../../", sibling, "/lib"), absent)) {
      const std::string name = file.path().filename();
      if (name.starts_with("libnvrtc.so.") ||
          name.starts_with("libnvrtc-builtins.so.")) {
        SharedLibrary::Open(file.path()).IgnoreError();
      }
    }
  }
}

absl::StatusOr<SharedLibrary> OpenCudnn(const std::string& dir) {
  if (dir.empty()) return SharedLibrary::Open("libcudnn.so.9");
  LoadCompiler(dir);
  // cuDNN opens its parts by name, and could get those of another release from
  // the search path. The loader prefers a library that is loaded already, so
  // they are loaded here by path. Which parts there are varies with the
  // release.
  for (const char* part : {"graph", "ops", "cnn", "heuristic",
                           "engines_precompiled", "engines_runtime_compiled"}) {
    SharedLibrary::Open(absl::StrCat(dir, "/libcudnn_", part, ".so.9"))
        .IgnoreError();
  }
  return SharedLibrary::Open(dir + "/libcudnn.so.9");
}

absl::Status BindCudnn(const std::string& dir, Cudnn& cudnn) {
  ASSIGN_OR_RETURN(const SharedLibrary library, OpenCudnn(dir));
  // The preload library's dlsym would have tunerd answer its own questions.
  const Dlsym lookup = LibcDlsym();
#define TUNERD_BIND(name) \
  RETURN_IF_ERROR(library.Bind("cudnn" #name, cudnn.name, lookup));
  TUNERD_CUDNN_FUNCTIONS(TUNERD_BIND)
#undef TUNERD_BIND
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<const Cudnn*> Cudnn::Load(const std::string& dir) {
  auto cudnn = std::make_unique<Cudnn>();
  if (const absl::Status bound = BindCudnn(dir, *cudnn); !bound.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot load cuDNN 9: ", bound.message()));
  }
  cudnn->version_.set_version(static_cast<int>(cudnn->GetVersion()));
  cudnn->version_.set_cuda_major(
      static_cast<int>(cudnn->GetCudartVersion() / 1000));
  // Every call finds the same library, so one table serves them all.
  static const Cudnn* const first = cudnn.release();
  if (cudnn != nullptr && cudnn->GetVersion != first->GetVersion) {
    return absl::FailedPreconditionError(
        "this process has already loaded another cuDNN");
  }
  return first;
}

absl::Status Cudnn::Check(cudnnStatus_t status, absl::string_view what) const {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  const std::string message = absl::StrCat(what, ": ", GetErrorString(status));
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED) {
    return absl::ResourceExhaustedError(message);
  }
  const int category = CUDNN_STATUS_CATEGORY(status);
  return category == CUDNN_STATUS_NOT_SUPPORTED ||
                 category == CUDNN_STATUS_BAD_PARAM
             ? absl::UnimplementedError(message)
             : absl::InternalError(message);
}

cudnnDataType_t ToCudnn(v1::DataType dtype) {
  switch (dtype) {
    case v1::DATA_TYPE_F16:
      return CUDNN_DATA_HALF;
    case v1::DATA_TYPE_BF16:
      return CUDNN_DATA_BFLOAT16;
    case v1::DATA_TYPE_F64:
      return CUDNN_DATA_DOUBLE;
    default:
      return CUDNN_DATA_FLOAT;
  }
}

cudnnConvolutionMode_t ToCudnn(v1::Mode mode) {
  return mode == v1::MODE_CONVOLUTION ? CUDNN_CONVOLUTION
                                      : CUDNN_CROSS_CORRELATION;
}

v1::DataType FromCudnn(cudnnDataType_t dtype) {
  for (const v1::DataType ours : {v1::DATA_TYPE_F16, v1::DATA_TYPE_BF16,
                                  v1::DATA_TYPE_F32, v1::DATA_TYPE_F64}) {
    if (ToCudnn(ours) == dtype) return ours;
  }
  return v1::DATA_TYPE_UNSPECIFIED;
}

v1::Mode FromCudnn(cudnnConvolutionMode_t mode) {
  return mode == CUDNN_CONVOLUTION ? v1::MODE_CONVOLUTION
                                   : v1::MODE_CROSS_CORRELATION;
}

}  // namespace tunerd
