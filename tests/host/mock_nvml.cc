// A libnvidia-ml.so.1 that the environment describes anew at each call:
//
//   MOCK_NVML_GPUS          "GPU-a,GPU-b". "GPU-c+MIG-x+MIG-y" is in MIG mode;
//                           a number is a GPU that answers with that error.
//   MOCK_NVML_INIT          nvmlInit's result
//   MOCK_NVML_CUDA          the driver's CUDA version; 13000 if unset
//   MOCK_NVML_PROCESSES     how many compute processes there are, from pid 100
//   MOCK_NVML_USED_MIB      the memory that processes have allocated
//   MOCK_NVML_MIXED         if 1, the first GPU is of another model
//   MOCK_NVML_COMPUTE_MODE  as NVML numbers it
//   MOCK_NVML_CONTAINER     if 1, all that may be is "not supported"
//
// It follows NVIDIA's nvml.h, and shares no declaration with the code under
// test.
#include <atomic>
#include <cctype>
#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr int kUninitialized = 1;
constexpr int kNotSupported = 3;
constexpr int kNotFound = 6;
constexpr int kInsufficientSize = 7;
constexpr int kWrongStructVersion = 25;

// A handle is its GPU's index times this, plus its slice's number from 1.
constexpr uintptr_t kHandlesPerGpu = 100;

std::atomic<int> sessions = 0;

int Setting(const char* name, int fallback = 0) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : fallback;
}

std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    parts.push_back(part);
  }
  return parts;
}

std::vector<std::string> Gpus() {
  const char* gpus = std::getenv("MOCK_NVML_GPUS");
  return Split(gpus != nullptr ? gpus : "", ',');
}

// The UUIDs of the handle's GPU and of its slices.
std::vector<std::string> Family(uintptr_t device) {
  return Split(Gpus().at(device / kHandlesPerGpu), '+');
}

int Required() { return sessions > 0 ? 0 : kUninitialized; }

int Optional() {
  return Setting("MOCK_NVML_CONTAINER") == 1 ? kNotSupported : Required();
}

int Copy(const std::string& text, char* out, unsigned size) {
  if (text.size() >= size) return kInsufficientSize;
  out[text.copy(out, size)] = '\0';
  return Required();
}

struct MemoryInfoV2 {
  unsigned version;
  uint64_t total;
  uint64_t reserved;
  uint64_t free;
  uint64_t used;
};

struct ProcessInfo {
  unsigned pid;
  uint64_t used_gpu_memory;
  unsigned gpu_instance_id;
  unsigned compute_instance_id;
};

}  // namespace

extern "C" {

int MockNvmlSessions() { return sessions; }

int nvmlInit_v2() {
  const int result = Setting("MOCK_NVML_INIT");
  if (result == 0) ++sessions;
  return result;
}

int nvmlShutdown() {
  --sessions;
  return 0;
}

const char* nvmlErrorString(int result) {
  switch (result) {
    case 9:
      return "Driver Not Loaded";
    case 15:
      return "GPU is lost";
    case 18:
      return "Driver/library version mismatch";
    default:
      return "Unknown Error";
  }
}

int nvmlSystemGetDriverVersion(char* version, unsigned size) {
  return Copy("580.1.2", version, size);
}

int nvmlSystemGetCudaDriverVersion(int* version) {
  *version = Setting("MOCK_NVML_CUDA", 13000);
  return Optional();
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = Gpus().size();
  return Required();
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t* device) {
  const std::string gpu = Gpus().at(index);
  *device = index * kHandlesPerGpu;
  return std::isdigit(gpu[0]) != 0 ? std::stoi(gpu) : Required();
}

int nvmlDeviceGetHandleByUUID(const char* uuid, uintptr_t* device) {
  for (size_t gpu = 0; gpu < Gpus().size(); ++gpu) {
    *device = gpu * kHandlesPerGpu;
    for (const std::string& member : Family(*device)) {
      if (member == uuid) return Required();
      ++*device;
    }
  }
  return kNotFound;
}

int nvmlDeviceGetUUID(uintptr_t device, char* uuid, unsigned size) {
  return Copy(Family(device).at(device % kHandlesPerGpu), uuid, size);
}

int nvmlDeviceGetName(uintptr_t device, char* name, unsigned size) {
  if (device == 0 && Setting("MOCK_NVML_MIXED") == 1)
    return Copy("Mock T4", name, size);
  return Optional() != 0 ? Optional() : Copy("Mock H100", name, size);
}

int nvmlDeviceGetMigMode(uintptr_t device, unsigned* current,
                         unsigned* pending) {
  *current = *pending = Family(device).size() > 1 ? 1 : 0;
  return Optional();
}

int nvmlDeviceGetMaxMigDeviceCount(uintptr_t /*device*/, unsigned* count) {
  *count = 7;
  return Optional();
}

int nvmlDeviceGetMigDeviceHandleByIndex(uintptr_t device, unsigned index,
                                        uintptr_t* slice) {
  *slice = device + index + 1;
  return index + 1 < Family(device).size() ? Optional() : kNotFound;
}

int nvmlDeviceGetMemoryInfo(uintptr_t /*device*/, uint64_t* total_free_used) {
  total_free_used[0] = uint64_t{80} << 30;
  total_free_used[1] = uint64_t{50} << 30;
  total_free_used[2] = uint64_t{30} << 30;
  return Optional();
}

int nvmlDeviceGetMemoryInfo_v2(uintptr_t /*device*/, MemoryInfoV2* memory) {
  if (memory->version != 0x02000028) return kWrongStructVersion;
  memory->total = uint64_t{80} << 30;
  memory->reserved = 500 << 20;
  memory->used = static_cast<uint64_t>(Setting("MOCK_NVML_USED_MIB")) << 20;
  memory->free = memory->total - memory->reserved - memory->used;
  return Optional();
}

int nvmlDeviceGetComputeMode(uintptr_t /*device*/, int* mode) {
  *mode = Setting("MOCK_NVML_COMPUTE_MODE");
  return Optional();
}

int nvmlDeviceGetComputeRunningProcesses_v2(uintptr_t /*device*/,
                                            unsigned* count,
                                            ProcessInfo* infos) {
  const unsigned room = *count;
  *count = Setting("MOCK_NVML_PROCESSES");
  if (*count > room) return kInsufficientSize;
  for (unsigned i = 0; i < *count; ++i) infos[i] = {100 + i, 1 << 30, ~0U, ~0U};
  return Optional();
}

}  // extern "C"
