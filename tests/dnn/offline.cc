#include "tests/dnn/offline.h"

#include <fstream>
#include <string>

#include "tests/support/support.h"

#ifdef __SANITIZE_ADDRESS__
// cuDNN loads and unloads NVRTC, whose globals would then count as leaks.
extern "C" __attribute__((visibility("default"))) int dlclose(
    void* /*library*/) noexcept {
  return 0;
}
#endif

namespace tunerd {

const Cudnn& TestCudnn() { return *Cudnn::Load(TUNERD_CUDNN_DIR).value(); }

Target OfflineTarget() {
  std::string json;
  std::getline(
      std::ifstream(SourcePath("tests/dnn/h200-device-properties.json")), json);
  Descriptor device(TestCudnn(), CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  EXPECT_OK(device
                .SetRaw(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                        CUDNN_TYPE_CHAR, json.size() + 1, json.c_str())
                .Finalize("the device"));
  return {.device = device};
}

}  // namespace tunerd
