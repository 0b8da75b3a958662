// Makes the fake framework one that finds cuDNN with dlopen and dlsym, as XLA
// and ONNX Runtime do. cudnn_stubs.map keeps these functions local.
#include <cudnn.h>
#include <dlfcn.h>

#include <cstdlib>

namespace {

// Checks dlerror as well, as ONNX Runtime does.
void* FindInCudnn(const char* name) {
  static void* const cudnn = dlopen("libcudnn.so.9", RTLD_NOW | RTLD_LOCAL);
  dlerror();
  void* function = dlsym(cudnn, name);
  if (function == nullptr || dlerror() != nullptr) std::abort();
  return function;
}

}  // namespace

#define FOUND(name) reinterpret_cast<decltype(&(name))>(FindInCudnn(#name))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           void** descriptor) {
  return FOUND(cudnnBackendCreateDescriptor)(type, descriptor);
}

cudnnStatus_t cudnnBackendDestroyDescriptor(void* descriptor) {
  return FOUND(cudnnBackendDestroyDescriptor)(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(void* descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type,
                                       int64_t count, const void* values) {
  return FOUND(cudnnBackendSetAttribute)(descriptor, name, type, count, values);
}

cudnnStatus_t cudnnBackendGetAttribute(void* descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type,
                                       int64_t most, int64_t* count,
                                       void* values) {
  return FOUND(cudnnBackendGetAttribute)(descriptor, name, type, most, count,
                                         values);
}

cudnnStatus_t cudnnBackendFinalize(void* descriptor) {
  return FOUND(cudnnBackendFinalize)(descriptor);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, void* plan,
                                  void* pack) {
  return FOUND(cudnnBackendExecute)(handle, plan, pack);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
