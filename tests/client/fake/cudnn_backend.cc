// Swaps the handle for a device's properties, and otherwise forwards. What this
// library does not define is found in the real parts that it is linked with.
#include <cudnn.h>
#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <string>
#include <vector>

#include "tests/client/fake/gpu.h"

#define REAL(name)                     \
  reinterpret_cast<decltype(&(name))>( \
      dlsym(dlopen("libcudnn_graph.so.9", RTLD_LAZY | RTLD_NOLOAD), #name))

namespace {

using tunerd::FakeState;

const auto kRealCreate = REAL(cudnnBackendCreateDescriptor);
const auto kRealDestroy = REAL(cudnnBackendDestroyDescriptor);
const auto kRealSet = REAL(cudnnBackendSetAttribute);
const auto kRealGet = REAL(cudnnBackendGetAttribute);
const auto kRealFinalize = REAL(cudnnBackendFinalize);

struct Seen {
  cudnnBackendDescriptorType_t type;
  bool has_handle = false;
  bool has_json = false;
  std::vector<int64_t> uids;
  std::vector<void*> pointers;
  void* workspace = nullptr;
};

std::mutex seen_mutex;

// Call with the mutex held.
std::map<void*, Seen>& AllSeen() {
  static auto& all = *new std::map<void*, Seen>;
  return all;
}

Seen& SeenOf(void* descriptor) {
  const std::lock_guard lock(seen_mutex);
  return AllSeen()[descriptor];
}

void SetDevice(void* descriptor, cudnnBackendAttributeName_t name) {
  static void* const device = [] {
    std::string json;
    std::getline(std::ifstream(TUNERD_DEVICE_PROPERTIES), json);
    void* made = nullptr;
    kRealCreate(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    kRealSet(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
             std::ssize(json) + 1, json.c_str());
    kRealFinalize(made);
    return made;
  }();
  kRealSet(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device);
}

template <typename T>
std::vector<T> ValuesAt(const void* values, int64_t count) {
  return {static_cast<const T*>(values), static_cast<const T*>(values) + count};
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
size_t cudnnGetVersion() { return tunerd::kFakeCudnnVersion; }
size_t cudnnGetCudartVersion() { return 13000; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  static char handles[256];
  static std::atomic<uint8_t> next = 0;
  *handle = reinterpret_cast<cudnnHandle_t>(&handles[next++]);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  *stream = reinterpret_cast<cudaStream_t>(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           void** descriptor) {
  const cudnnStatus_t status = kRealCreate(type, descriptor);
  if (status == CUDNN_STATUS_SUCCESS) SeenOf(*descriptor) = {type};
  return status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(void* descriptor) {
  const std::lock_guard lock(seen_mutex);
  AllSeen().erase(descriptor);
  return kRealDestroy(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(void* descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type,
                                       int64_t count, const void* values) {
  Seen& seen = SeenOf(descriptor);
  if (type == CUDNN_TYPE_HANDLE) {
    seen.has_handle = true;
    return CUDNN_STATUS_SUCCESS;
  }
  if (name == CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION) {
    seen.has_json = true;
  } else if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS) {
    seen.uids = ValuesAt<int64_t>(values, count);
  } else if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) {
    seen.pointers = ValuesAt<void*>(values, count);
  } else if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE) {
    seen.workspace = ValuesAt<void*>(values, count).at(0);
  }
  return kRealSet(descriptor, name, type, count, values);
}

cudnnStatus_t cudnnBackendGetAttribute(void* descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type,
                                       int64_t most, int64_t* count,
                                       void* values) {
  return kRealGet(descriptor, name, type, most, count, values);
}

cudnnStatus_t cudnnBackendFinalize(void* descriptor) {
  const Seen& seen = SeenOf(descriptor);
  if (seen.type == CUDNN_BACKEND_ENGINE_DESCRIPTOR) {
    SetDevice(descriptor, CUDNN_ATTR_ENGINE_DEVICEPROP);
  } else if (seen.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    SetDevice(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    ++FakeState().heuristics;
  } else if (seen.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    SetDevice(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    // As the real one does on a GPU.
    if (seen.has_json && !seen.has_handle) std::abort();
    ++(seen.has_json ? FakeState().plans_loaded : FakeState().plans_built);
  }
  return kRealFinalize(descriptor);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, void* plan,
                                  void* pack) {
  const Seen& seen = SeenOf(pack);
  const std::lock_guard lock(seen_mutex);
  FakeState().executed_on.clear();
  for (size_t i = 0; i < seen.uids.size(); ++i) {
    FakeState().executed_on[seen.uids[i]] = seen.pointers.at(i);
  }
  // This fails unless the plan is finalized.
  int64_t bytes = 0;
  const cudnnStatus_t status =
      kRealGet(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
               1, nullptr, &bytes);
  tunerd::FakeWork work = {false, handle};
  for (void* tensor : seen.pointers) work.accesses.push_back({tensor, 1});
  if (bytes > 0) work.accesses.push_back({seen.workspace, bytes});
  tunerd::EnqueuedWork().push_back(work);
  return status;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
