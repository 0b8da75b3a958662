#include "rewrite/gpu/copier.h"

#include <cstdint>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/shared_library.h"
#include "base/status.h"
#include "dnn/context.h"

// kernels.cu, compiled for each GPU.
extern "C" const uint64_t tunerd_copy_kernels[];

namespace tunerd::rewrite {
namespace {

absl::Status CheckLoading(CUresult result) {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat("the copy kernels cannot be loaded: CUDA error ", result));
}

// The kernels' image, which serves every context of the process.
struct KernelLibrary {
  static absl::StatusOr<KernelLibrary> Load() {
    ASSIGN_OR_RETURN(const SharedLibrary driver,
                     SharedLibrary::Open("libcuda.so.1"));
    KernelLibrary library{};
    decltype(&cuLibraryLoadData) load = nullptr;
    for (const absl::Status& bound :
         {driver.Bind("cuLibraryLoadData", load),
          driver.Bind("cuLibraryGetKernel", library.get_kernel),
          driver.Bind("cuKernelGetFunction", library.get_function),
          driver.Bind("cuLaunchKernel", library.launch)}) {
      RETURN_IF_ERROR(bound);
    }
    RETURN_IF_ERROR(
        CheckLoading(load(&library.handle, tunerd_copy_kernels, nullptr,
                          nullptr, 0, nullptr, nullptr, 0)));
    return library;
  }

  CUlibrary handle;
  decltype(&cuLibraryGetKernel) get_kernel;
  decltype(&cuKernelGetFunction) get_function;
  decltype(&cuLaunchKernel) launch;
};

// Never unloaded: a captured graph may outlive the plan that it came from.
const absl::StatusOr<KernelLibrary>& LoadedLibrary() {
  static const auto& library = *new auto(KernelLibrary::Load());
  return library;
}

}  // namespace

absl::StatusOr<Copier> Copier::Load(const CopyLaunch& launch) {
  RETURN_IF_ERROR(CudaContext::Current().status());
  const absl::StatusOr<KernelLibrary>& library = LoadedLibrary();
  if (!library.ok())
    return absl::UnimplementedError(library.status().message());
  CUkernel kernel = nullptr;
  CUfunction function = nullptr;
  RETURN_IF_ERROR(CheckLoading(
      library->get_kernel(&kernel, library->handle, SymbolOf(launch.kernel))));
  RETURN_IF_ERROR(CheckLoading(library->get_function(&function, kernel)));
  return Copier(launch, function);
}

absl::Status Copier::Enqueue(CUstream stream, void* outer, void* inner) const {
  const void* params = std::visit(
      [](const auto& each) -> const void* { return &each; }, launch_.params);
  void* arguments[] = {const_cast<void*>(params), &outer, &inner};
  const CUresult result = LoadedLibrary()->launch(
      function_, launch_.blocks, 1, 1, launch_.threads, 1, 1,
      launch_.shared_bytes, stream, arguments, nullptr);
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("launching ",
                                          SymbolOf(launch_.kernel),
                                          " failed with CUDA error ", result));
}

}  // namespace tunerd::rewrite
