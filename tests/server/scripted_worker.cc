// A worker for tests; see script.h. Its cuDNN's libcudnn.so.9 is a text file
// that holds the version.

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iostream>

#include "absl/time/clock.h"
#include "base/release.h"
#include "google/protobuf/util/json_util.h"
#include "host/environment.h"
#include "host/files.h"
#include "tests/server/script.h"
#include "tests/tuner/fake_gpu.h"
#include "tuner/protocol.h"

namespace tunerd {
namespace {

bool Cued(Cue cue) {
  return PathExists(CuePath(EnvironmentValue(kScriptVariable), cue));
}

void Crash() {
  const rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(SIGSEGV, SIG_DFL);  // A sanitizer would turn it into an exit.
  std::raise(SIGSEGV);
}

std::vector<FakeKernel> CuedKernels(v1::Api api) {
  if (Cued(Cue::kNoKernels)) return {};
  std::vector<FakeKernel> kernels = {
      {.time_us = 200},
      {.time_us = 100, .workspace_bytes = 1 << 20},
      {.time_us = 50, .workspace_bytes = uint64_t{5} << 30}};
  kernels[2].notes.set_nondeterministic(true);
  kernels[0].notes.set_runtime_compiled(Cued(Cue::kCompiled));
  if (Cued(Cue::kKernelCrashes) || Cued(Cue::kKernelRuinsContext)) {
    kernels.push_back({.time_us = 25, .fault = FakeKernel::Fault::kCrash});
  } else if (Cued(Cue::kKernelHangs)) {
    kernels.push_back({.time_us = 25, .fault = FakeKernel::Fault::kHang});
  }
  for (int i = 0; i < std::ssize(kernels); ++i) {
    kernels[i].choice =
        api == v1::API_LEGACY ? AlgorithmChoice(i) : EngineChoice(i);
    if (Cued(Cue::kAllWrong)) {
      kernels[i].fault = FakeKernel::Fault::kWrongResult;
    }
  }
  if (Cued(Cue::kModeB)) {
    kernels.push_back({.choice = EngineChoice(1, {{2, 1}}),
                       .time_us = 25,
                       .list = worker::List::SOURCE_HEURISTIC_B});
  }
  return kernels;
}

// Turns the model's crashes and hangs into real ones.
class ScriptedGpu : public Runner {
 public:
  absl::StatusOr<worker::Result> Do(const worker::Step& step,
                                    absl::Duration timeout) override {
    if (step.has_open()) {
      Prepare(step.open().problem());
      if (Cued(Cue::kGpuBusy)) return absl::UnavailableError("the GPU is busy");
    }
    absl::StatusOr<worker::Result> result = gpu_.Do(step, timeout);
    if (absl::IsAborted(result.status()) && Cued(Cue::kKernelCrashes)) Crash();
    while (absl::IsDeadlineExceeded(result.status())) pause();
    return result;
  }

  absl::Time Now() const override { return gpu_.Now(); }

 private:
  void Prepare(const v1::Problem& problem) {
    std::ofstream(OpenedPath(EnvironmentValue(kScriptVariable)), std::ios::app)
        << problem.x().dims(0) << "\n";
    while (Cued(Cue::kHold)) absl::SleepFor(absl::Milliseconds(2));
    if (Cued(Cue::kCrashOnOpen)) Crash();
    gpu_ = FakeGpu();
    gpu_.kernels = CuedKernels(problem.api());
    gpu_.disturbed = Cued(Cue::kDisturbed);
    if (Cued(Cue::kLowMemory)) gpu_.free_bytes = uint64_t{1536} << 20;
    if (Cued(Cue::kNoMemory)) gpu_.free_bytes = 0;
  }

  FakeGpu gpu_;
};

int RunScriptedWorker(const std::string& cudnn_dir, bool identify) {
  if (EnvironmentValue(kScriptVariable).empty()) {
    std::cerr << kScriptVariable << " must name the script's folder\n";
    return 2;
  }
  std::ofstream(WorkersPath(EnvironmentValue(kScriptVariable)), std::ios::app)
      << getpid() << "\n";
  if (Cued(Cue::kCrashAtStart)) Crash();
  worker::Hello hello;
  hello.set_uuid(EnvironmentValue("CUDA_VISIBLE_DEVICES"));
  hello.mutable_device()->set_name(kScriptedGpuName);
  hello.mutable_device()->set_compute_capability(90);
  hello.mutable_device()->set_sm_count(132);
  if (Cued(Cue::kOtherRelease)) {
    hello.set_release("0.0.0");
    return SendMessage(kWorkerFd, hello).ok() ? 0 : 1;
  }
  int version = 0;
  if (!(std::ifstream(cudnn_dir + "/libcudnn.so.9") >> version)) {
    *hello.mutable_error() =
        ToError(absl::FailedPreconditionError("cannot load libcudnn.so.9"));
    return ServeSteps(kWorkerFd, hello, nullptr);
  }
  hello.mutable_cudnn()->set_version(version);
  hello.mutable_cudnn()->set_cuda_major(13);
  if (identify) {
    hello.set_release(Release());
    std::string json;
    const bool ok =
        google::protobuf::util::MessageToJsonString(hello, &json).ok();
    std::cout << json << '\n';
    return ok ? 0 : 1;
  }
  ScriptedGpu gpu;
  return ServeSteps(kWorkerFd, hello, &gpu);
}

}  // namespace
}  // namespace tunerd

int main(int argc, char** argv) {
  std::vector<std::string> words(argv + 1, argv + argc);
  const bool identify = std::erase(words, "--identify") > 0;
  return tunerd::RunScriptedWorker(words.size() == 2 ? words[1] : "", identify);
}
