#include "client/preload/shim/cudnn_lookup.h"

#include <cudnn.h>
#include <dlfcn.h>

#include <cstring>
#include <utility>

#include "client/preload/shim/dlsym.h"
#include "client/preload/shim/real.h"

namespace tunerd::preload {
namespace {

// Null if there is none. The linker binds these names to the shim's own
// functions, even where a library that is loaded earlier has them too.
void* ReplacementOf(const char* name) {
#define TUNERD_MATCH(function)           \
  if (std::strcmp(name, #function) == 0) \
  return reinterpret_cast<void*>(function)
#define TUNERD_MATCH_SEARCHES(Pass)                      \
  TUNERD_MATCH(cudnnGetConvolution##Pass##Algorithm_v7); \
  TUNERD_MATCH(cudnnFindConvolution##Pass##Algorithm);   \
  TUNERD_MATCH(cudnnFindConvolution##Pass##AlgorithmEx)

  TUNERD_MATCH(cudnnBackendCreateDescriptor);
  TUNERD_MATCH(cudnnBackendDestroyDescriptor);
  TUNERD_MATCH(cudnnBackendSetAttribute);
  TUNERD_MATCH(cudnnBackendFinalize);
  TUNERD_MATCH(cudnnBackendGetAttribute);
  TUNERD_MATCH(cudnnBackendExecute);
  TUNERD_MATCH_SEARCHES(Forward);
  TUNERD_MATCH_SEARCHES(BackwardData);
  TUNERD_MATCH_SEARCHES(BackwardFilter);
#undef TUNERD_MATCH_SEARCHES
#undef TUNERD_MATCH
  return nullptr;
}

// One process may hold several frameworks, so each is given a function of its
// own for the call in which heuristics are answered.
thread_local Framework finalizing_framework = Framework::kKeepsPlans;

template <Framework kFramework>
cudnnStatus_t FinalizeFor(cudnnBackendDescriptor_t descriptor) {
  const Framework outer = std::exchange(finalizing_framework, kFramework);
  const cudnnStatus_t status = cudnnBackendFinalize(descriptor);
  finalizing_framework = outer;
  return status;
}

// A query does not show what will become of its results, so a framework is
// known by the name of its library.
auto FinalizeForCaller(const void* caller) {
  Dl_info info = {};
  const char* path = dladdr(caller, &info) != 0 ? info.dli_fname : "";
  const char* slash = std::strrchr(path, '/');
  const auto is = [file = slash != nullptr ? slash : path](const char* part) {
    return strcasestr(file, part) != nullptr;
  };
  if (is("onnxruntime")) return FinalizeFor<Framework::kKeepsPlans>;
  if (is("xla") || is("pjrt") || is("tensorflow")) {
    return FinalizeFor<Framework::kXla>;
  }
  return FinalizeFor<Framework::kUnknown>;
}

}  // namespace

bool IsReplaced(const char* name) { return ReplacementOf(name) != nullptr; }

void* LookUpReplaced(void* handle, const char* name) {
  void* replacement = ReplacementOf(name);
  if (replacement == reinterpret_cast<void*>(cudnnBackendFinalize)) {
    replacement =
        reinterpret_cast<void*>(FinalizeForCaller(__builtin_return_address(0)));
  }
  // The replacement calls this function, and so cannot stand for another of the
  // same name: that of cuDNN 8, of a second copy, or of one of cuDNN's own
  // parts, which libcudnn.so.9 finds with dlsym.
  void* cudnn = LoadedCudnn();
  const void* real = cudnn != nullptr ? NextDlsym()(cudnn, name) : nullptr;
  // The program's own lookup comes last, since it sets dlerror's state.
  void* found = NextDlsym()(handle, name);
  return found != nullptr && found == real ? replacement : found;
}

Framework FinalizingFramework() { return finalizing_framework; }

}  // namespace tunerd::preload
