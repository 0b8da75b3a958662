#pragma once

#include <dlfcn.h>

#include <string>

#include "base/libc_dlsym.h"
#include "base/status.h"

namespace tunerd {

// A library loaded at run time, so that tunerd starts where it is absent. It
// is never unloaded: NVIDIA's libraries leave threads and exit handlers behind.
class SharedLibrary {
 public:
  // NotFound, with the loader's message, if it cannot be loaded.
  static absl::StatusOr<SharedLibrary> Open(const std::string& name,
                                            int flags = RTLD_LAZY) {
    void* handle = dlopen(name.c_str(), flags);
    if (handle != nullptr) return SharedLibrary(handle);
    const char* error = dlerror();
    return absl::NotFoundError(error != nullptr ? error
                                                : name + " is not loaded");
  }

  // Points `function` at the library's function of that name, as `lookup`
  // finds it.
  template <typename Function>
  absl::Status Bind(const char* name, Function*& function,
                    Dlsym lookup = dlsym) const {
    function = reinterpret_cast<Function*>(lookup(handle_, name));
    if (function != nullptr) return absl::OkStatus();
    return absl::NotFoundError(absl::StrCat("the library lacks ", name));
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

}  // namespace tunerd
