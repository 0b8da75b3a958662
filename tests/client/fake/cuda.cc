#include <cuda.h>

#include <cstdio>
#include <cstring>

#include "tests/client/fake/gpu.h"

tunerd::FakeGpuState& tunerd::FakeState() {
  static auto& state = *new FakeGpuState;
  return state;
}

std::vector<tunerd::FakeWork>& tunerd::EnqueuedWork() {
  thread_local std::vector<FakeWork> work;
  return work;
}

namespace {

thread_local CUcontext current_context = nullptr;

template <typename T, typename Value>
CUresult Give(T* out, Value value) {
  *out = value;
  return CUDA_SUCCESS;
}

// As the driver does, for a thread that has not yet used the runtime.
CUresult InContext() {
  return current_context != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) {
  return Give(text, "fake");
}
CUresult cuDriverGetVersion(int* version) { return Give(version, 0); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return Give(device, ordinal);
}
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "Scripted GPU");
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute name, CUdevice) {
  return Give(value, name == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 132
                     : name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
                         ? 9
                         : 0);
}
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice) {
  std::memset(uuid, 0x11, sizeof *uuid);
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return Give(context, reinterpret_cast<CUcontext>(&tunerd::FakeState()));
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return Give(context, current_context);
}
CUresult cuCtxSetCurrent(CUcontext context) {
  return Give(&current_context, context);
}
CUresult cuCtxGetDevice(CUdevice* device) {
  *device = 0;
  return InContext();
}
CUresult cuCtxSynchronize() {
  ++tunerd::FakeState().synchronizations;
  return InContext();
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = stream != CU_STREAM_LEGACY && tunerd::FakeState().capturing
                ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                : CU_STREAM_CAPTURE_STATUS_NONE;
  return InContext();
}
CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  *free = *total = tunerd::FakeState().free_bytes;
  return InContext();
}
CUresult cuLibraryLoadData(CUlibrary* library, const void*, CUjit_option*,
                           void**, unsigned, CUlibraryOption*, void**,
                           unsigned) {
  return Give(library, nullptr);
}
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary, const char*) {
  return Give(kernel, nullptr);
}
CUresult cuKernelGetFunction(CUfunction* function, CUkernel) {
  *function = nullptr;
  return tunerd::FakeState().refuses_kernels ? CUDA_ERROR_NO_BINARY_FOR_GPU
                                             : InContext();
}
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, unsigned, CUstream stream,
                        void** arguments, void**) {
  if (tunerd::FakeState().refuses_launches) return CUDA_ERROR_INVALID_VALUE;
  if (InContext() != CUDA_SUCCESS) return InContext();
  tunerd::EnqueuedWork().push_back({true,
                                    stream,
                                    {{*static_cast<void**>(arguments[1]), 1},
                                     {*static_cast<void**>(arguments[2]), 1}}});
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
