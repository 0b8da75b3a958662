// A libcuda.so.1 that shows one GPU for each character of MOCK_CUDA_GPUS. Every
// hexadecimal digit of that GPU's UUID is the character, which is a digit.
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

constexpr int kNoDevice = 100;
constexpr int kInvalidDevice = 101;

std::string CudaGpus() {
  const char* gpus = std::getenv("MOCK_CUDA_GPUS");
  return gpus != nullptr ? gpus : "";
}

}  // namespace

extern "C" {

int cuInit(unsigned /*flags*/) { return CudaGpus().empty() ? kNoDevice : 0; }

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal < std::ssize(CudaGpus()) ? 0 : kInvalidDevice;
}

int cuDeviceGetUuid_v2(char* uuid, int device) {
  std::memset(uuid, (CudaGpus().at(device) - '0') * 0x11, 16);
  return 0;
}

}  // extern "C"
