// Finds cuDNN's own functions, which the shim's replacements hide.
#pragma once

#include <cudnn.h>

#include <atomic>

// TUNERD_REAL(cudnnBackendFinalize)(descriptor) calls cuDNN's. Use it directly
// in an exported function, because it takes that function's return address.
#define TUNERD_REAL(name) \
  ::tunerd::preload::Real<name> { #name, __builtin_return_address(0) }

namespace tunerd::preload {

// The process's libcudnn.so.9, in whatever scope. Null if it has loaded none.
void* LoadedCudnn();

// The function that `caller` would have got without the shim, or null.
void* FindReal(const char* name, const void* caller);

template <auto kReplacement>
struct Real {
  template <typename... Arguments>
  cudnnStatus_t operator()(Arguments... arguments) const {
    static std::atomic<void*> cached = nullptr;
    void* function = cached.load(std::memory_order_acquire);
    if (function == nullptr) {
      function = FindReal(name, caller);
      if (function == nullptr) return CUDNN_STATUS_NOT_INITIALIZED;
      cached.store(function, std::memory_order_release);
    }
    return reinterpret_cast<decltype(kReplacement)>(function)(arguments...);
  }

  const char* name;
  const void* caller;
};

// While a guard exists, the shim passes this thread's calls straight to cuDNN.
// cuDNN itself makes such calls, while it serves one that the shim is already
// handling.
class ReentrancyGuard {
 public:
  ReentrancyGuard() { ++depth_; }
  ReentrancyGuard(const ReentrancyGuard&) = delete;
  ReentrancyGuard& operator=(const ReentrancyGuard&) = delete;
  ~ReentrancyGuard() { --depth_; }

  static bool Active() { return depth_ > 0; }

 private:
  static inline thread_local int depth_ = 0;
};

}  // namespace tunerd::preload
