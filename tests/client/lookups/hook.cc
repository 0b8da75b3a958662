// Wraps functions by RTLD_NEXT, as a profiler does.
#include <dlfcn.h>

#include <cstddef>
#include <cstdio>

// The first call comes before the preload library's constructors have run.
extern "C" void* malloc(size_t bytes) {
  static void* next = nullptr;
  if (next == nullptr) next = dlsym(RTLD_NEXT, "malloc");
  return reinterpret_cast<decltype(&malloc)>(next)(bytes);
}

extern "C" void PrintChain() {
  std::printf(HOOK_NAME ",");
  if (void* next = dlsym(RTLD_NEXT, "PrintChain")) {
    reinterpret_cast<decltype(&PrintChain)>(next)();
  }
}
