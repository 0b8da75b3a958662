#include "host/cuda_order.h"

#include <array>

#include "absl/strings/escaping.h"
#include "base/shared_library.h"

namespace tunerd {

std::vector<std::string> UuidsInCudaOrder() {
  // Declared here, because cuda.h is absent on most machines. 0 is success.
  int (*init)(unsigned flags) = nullptr;
  int (*device_at)(int* device, int ordinal) = nullptr;
  int (*uuid_of)(char* bytes, int device) = nullptr;
  const absl::StatusOr<SharedLibrary> cuda =
      SharedLibrary::Open("libcuda.so.1");
  if (!cuda.ok() || !cuda->Bind("cuInit", init).ok() ||
      !cuda->Bind("cuDeviceGet", device_at).ok() ||
      !cuda->Bind("cuDeviceGetUuid_v2", uuid_of).ok() || init(0) != 0) {
    return {};
  }
  std::vector<std::string> uuids;
  std::array<char, 16> bytes = {};
  for (int ordinal = 0, device = 0;
       device_at(&device, ordinal) == 0 && uuid_of(bytes.data(), device) == 0;
       ++ordinal) {
    uuids.push_back(FormatCudaUuid({bytes.data(), bytes.size()}));
  }
  return uuids;
}

std::string FormatCudaUuid(absl::string_view bytes) {
  std::string text = absl::BytesToHexString(bytes);
  for (const size_t dash : {20, 16, 12, 8}) text.insert(dash, "-");
  return text;
}

}  // namespace tunerd
