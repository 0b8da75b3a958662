// tunerd-worker: the only process of tunerd that touches the GPU.

#include <cuda_runtime_api.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "CLI/CLI.hpp"
#include "base/release.h"
#include "base/status.h"
#include "dnn/driver.h"
#include "google/protobuf/util/json_util.h"
#include "tuner/protocol.h"
#include "tuner/worker/gpu_runner.h"

namespace tunerd {
namespace {

absl::Status CheckDriverRuns(int cuda_major, absl::string_view what) {
  ASSIGN_OR_RETURN(const int newest, DriverCudaVersion());
  if (newest / 1000 >= cuda_major) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the driver is too old: it runs CUDA ", newest / 1000, ", but ", what,
      " was built for CUDA ", cuda_major,
      "; update the driver, or use a build for CUDA ", newest / 1000));
}

// Fills in as much as it can, even after an error.
absl::StatusOr<const Cudnn*> Identify(const std::string& cudnn_dir,
                                      worker::Hello& hello) {
  absl::StatusOr<const Cudnn*> cudnn = Cudnn::Load(cudnn_dir);
  if (cudnn.ok()) *hello.mutable_cudnn() = (*cudnn)->version();
  ASSIGN_OR_RETURN(const CudaDevice device, IdentifyDevice(0));
  *hello.mutable_device() = device.model;
  hello.set_uuid(device.uuid);
  RETURN_IF_ERROR(cudnn.status());
  RETURN_IF_ERROR(CheckDriverRuns(CUDART_VERSION / 1000, "tunerd-worker"));
  RETURN_IF_ERROR(CheckDriverRuns(hello.cudnn().cuda_major(), "this cuDNN"));
  return cudnn;
}

int Main(int argc, char** argv) {
  CLI::App app("Measures kernels for tunerd, which starts it.");
  std::string cudnn_dir;
  bool identify = false;
  app.add_option("--cudnn-dir", cudnn_dir, "The folder of libcudnn.so.9");
  app.add_flag("--identify", identify,
               "Print the GPU and the cuDNN as JSON, without making a context");
  app.set_version_flag("--version", Release());
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  worker::Hello hello;
  const absl::StatusOr<const Cudnn*> cudnn = Identify(cudnn_dir, hello);
  if (!cudnn.ok()) *hello.mutable_error() = ToError(cudnn.status());
  if (identify) {
    hello.set_release(Release());
    std::string json;
    if (!google::protobuf::util::MessageToJsonString(hello, &json).ok())
      return 1;
    std::cout << json << '\n';
    return cudnn.ok() ? 0 : 1;
  }
  const std::unique_ptr<Runner> runner =
      cudnn.ok() ? NewGpuRunner(**cudnn) : nullptr;
  // A job may be waiting for the memory, and the driver frees it all at once;
  // tearing down piece by piece is slow, and hangs on a ruined context.
  _exit(ServeSteps(kWorkerFd, hello, runner.get()));
}

}  // namespace
}  // namespace tunerd

int main(int argc, char** argv) { return tunerd::Main(argc, argv); }
