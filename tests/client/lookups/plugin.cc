// Loaded in a local scope, which RTLD_DEFAULT includes only for its own calls.
// It also has a function with one of cuDNN's names, as another cuDNN would.
#include <dlfcn.h>

extern "C" bool FindsItself() {
  return dlsym(RTLD_DEFAULT, "FindsItself") != nullptr;
}

extern "C" void cudnnBackendFinalize() {}
