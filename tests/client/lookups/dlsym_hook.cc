// Replaces dlsym as well, as the libraries that divide a GPU among containers
// do.
#include <cstring>

#include "base/libc_dlsym.h"

extern "C" void HookedFunction() {}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
void* dlsym(void* handle, const char* name) noexcept {
  if (std::strcmp(name, "OnlyThroughTheHook") == 0) {
    return reinterpret_cast<void*>(HookedFunction);
  }
  return tunerd::LibcDlsym()(handle, name);
}
