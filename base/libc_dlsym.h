// Self-contained, because the preload library's shim includes it.
#pragma once

#include <dlfcn.h>

namespace tunerd {

using Dlsym = void* (*)(void* handle, const char* name);

// The C library's own dlsym, behind any that a preloaded library defines. A
// lookup by version passes over those, since they have none. glibc 2.34 moved
// dlsym from libdl to libc and gave it a second version, but kept the first.
//
// Always inlined, so that it is instrumented only where its caller is.
[[gnu::always_inline]] inline Dlsym LibcDlsym() {
#if defined(__aarch64__)
  return reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17"));
#elif defined(__x86_64__)
  return reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
#else
  return dlsym;  // There is no cuDNN here, and so no preload library.
#endif
}

}  // namespace tunerd
