#include "client/preload/shim/real.h"

#include <dlfcn.h>

#include "client/preload/shim/dlsym.h"

namespace tunerd::preload {

// The handles are never closed, which keeps the functions valid.
void* LoadedCudnn() { return dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD); }

void* FindReal(const char* name, const void* caller) {
  // The shim's own dlsym would return the replacement.
  const Dlsym lookup = NextDlsym();
  // Python loads its modules, and so cuDNN, where RTLD_NEXT does not look.
  if (void* cudnn = LoadedCudnn()) return lookup(cudnn, name);
  if (void* next = lookup(RTLD_NEXT, name)) return next;
  // A cuDNN that was renamed, or linked into the caller's own library.
  Dl_info info = {};
  if (dladdr(caller, &info) == 0 || *info.dli_fname == '\0') return nullptr;
  void* library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  void* own = library != nullptr ? lookup(library, name) : nullptr;
  return own != lookup(RTLD_DEFAULT, name) ? own : nullptr;
}

}  // namespace tunerd::preload
