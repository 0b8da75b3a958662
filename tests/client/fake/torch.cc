#include "tests/client/fake/torch.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <thread>
#include <vector>

#include "tests/client/fake/gpu.h"

namespace tunerd {
namespace {

void Convolve(const Words& step, Words& report) {
  cudnnHandle_t handle = nullptr;
  cudnnCreate(&handle);
  for (int64_t i = 0; i < step.Number("repeat", 1); ++i) {
    (step.contains("legacy") ? SearchByLegacyApi : ConvolveByGraph)(
        handle, step, report);
  }
}

// The threads must all report the same.
void ConvolveSideBySide(const Words& step, Words& report) {
  std::vector<Words> reports(step.Number("threads"));
  std::vector<std::jthread> threads;
  threads.reserve(reports.size());
  for (Words& each : reports) {
    threads.emplace_back(Convolve, step, std::ref(each));
  }
  threads.clear();
  report = reports.front();
  for (const Words& each : reports) {
    if (each != report) std::abort();
  }
}

void DescribeProcess(Words& report) {
  const auto tasks = std::filesystem::directory_iterator("/proc/self/task");
  report["threads"] = std::to_string(std::distance(tasks, {}));
  report["heap"] = std::to_string(mallinfo2().uordblks);
  report["client_loaded"] = std::to_string(
      dlopen("libtunerd_client.so.0", RTLD_LAZY | RTLD_NOLOAD) != nullptr);
}

void RunAndPrint(const Words& step) {
  FakeGpuState& gpu = FakeState();
  gpu.capturing = step.contains("capture");
  gpu.refuses_kernels = step.contains("no_kernels");
  gpu.refuses_launches = step.contains("no_launches");
  gpu.free_bytes = step.Number("free", int64_t{64} << 30);
  gpu.heuristics = gpu.plans_built = gpu.plans_loaded = gpu.synchronizations =
      0;
  Words report;
  if (step.contains("chdir")) std::filesystem::current_path("/");
  if (step.contains("thread")) {
    std::thread(Convolve, step, std::ref(report)).join();
  } else if (step.contains("threads")) {
    ConvolveSideBySide(step, report);
  } else if (!step.contains("idle")) {
    Convolve(step, report);
  }
  report["heuristics"] = std::to_string(gpu.heuristics);
  report["built"] = std::to_string(gpu.plans_built);
  report["loaded"] = std::to_string(gpu.plans_loaded);
  report["synchronizations"] = std::to_string(gpu.synchronizations);
  if (step.contains("killed")) std::_Exit(0);
  DescribeProcess(report);
  for (const auto& [name, value] : report) {
    std::printf("%s=%s ", name.c_str(), value.c_str());
  }
  std::puts("");
  std::fflush(stdout);
}

}  // namespace
}  // namespace tunerd

extern "C" void RunStep(const char* words) {
  const tunerd::Words step(words);
  if (!step.contains("fork")) return tunerd::RunAndPrint(step);
  const pid_t child = fork();
  if (child == 0) {
    tunerd::RunAndPrint(step);
    std::exit(0);  // With its destructors, as a data loader's worker does.
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) std::abort();
}
