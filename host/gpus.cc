#include "host/gpus.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "host/cuda_order.h"
#include "host/nvml.h"

namespace tunerd {
namespace {

using NvmlText = std::array<char, nvml::kMaxText>;

// Less than a context takes, and more than an idle GPU shows as allocated.
constexpr uint64_t kSmallestContextBytes = 64 << 20;
// The kernel's fixed number for the host's PID namespace.
constexpr ino_t kHostPidNamespace = 0xEFFFFFFC;

absl::StatusOr<Gpu> ReadGpu(const nvml::Session& nvml, nvml::Device device,
                            unsigned index) {
  NvmlText uuid = {};
  RETURN_IF_ERROR(nvml.Check(nvml.uuid(device, uuid.data(), uuid.size()),
                             absl::StrCat("the UUID of GPU ", index)));
  NvmlText name = {};
  const bool named =
      nvml.name(device, name.data(), name.size()) == nvml::kSuccess;
  return Gpu{.index = static_cast<int>(index),
             .uuid = uuid.data(),
             .name = named ? name.data() : "NVIDIA GPU"};
}

// The GPU itself, or in MIG mode those of its slices that this process may use.
std::vector<nvml::Device> ComputeDevices(const nvml::Session& nvml,
                                         nvml::Device gpu) {
  unsigned mode = 0;
  unsigned pending = 0;
  if (nvml.mig_mode(gpu, &mode, &pending) != nvml::kSuccess ||
      mode != nvml::kMigEnabled) {
    return {gpu};
  }
  unsigned count = 0;
  if (nvml.max_slices(gpu, &count) != nvml::kSuccess) return {};
  std::vector<nvml::Device> slices;
  for (unsigned i = 0; i < count; ++i) {
    nvml::Device slice = nullptr;
    if (nvml.slice(gpu, i, &slice) == nvml::kSuccess) slices.push_back(slice);
  }
  return slices;
}

absl::Status AppendGpu(const nvml::Session& nvml, unsigned index,
                       std::vector<Gpu>& gpus) {
  nvml::Device parent = nullptr;
  const nvml::Result result = nvml.by_index(index, &parent);
  if (result == nvml::kNoPermission) return absl::OkStatus();  // Another job's.
  RETURN_IF_ERROR(nvml.Check(result, absl::StrCat("access to GPU ", index)));
  for (nvml::Device device : ComputeDevices(nvml, parent)) {
    ASSIGN_OR_RETURN(Gpu gpu, ReadGpu(nvml, device, index));
    gpus.push_back(std::move(gpu));
  }
  return absl::OkStatus();
}

std::string DescribeGpus(const std::vector<Gpu>& gpus) {
  return absl::StrJoin(gpus, ", ", [](std::string* out, const Gpu& gpu) {
    absl::StrAppend(out, gpu.index, " = ", gpu.uuid, " (", gpu.name, ")");
  });
}

bool ParseOrdinal(absl::string_view text, int& ordinal) {
  return absl::SimpleAtoi(text, &ordinal) && ordinal >= 0;
}

absl::StatusOr<Gpu> PickGpu(const std::vector<Gpu>& gpus,
                            absl::string_view device) {
  if (gpus.empty()) {
    return absl::NotFoundError(
        "the NVIDIA driver shows no GPU; ask the scheduler for one, give a "
        "container one with `--gpus all`, or in MIG mode create a slice");
  }
  int ordinal = 0;
  const bool by_ordinal = ParseOrdinal(device, ordinal);
  std::vector<Gpu> matches;
  for (const Gpu& gpu : gpus) {
    if (by_ordinal
            ? gpu.index == ordinal
            : !device.empty() && absl::StartsWithIgnoreCase(gpu.uuid, device)) {
      matches.push_back(gpu);
    }
  }
  if (matches.size() == 1) return matches.front();
  const std::string quoted = absl::StrCat("\"", absl::CEscape(device), "\"");
  if (matches.empty()) {
    return absl::NotFoundError(absl::StrCat(
        "there is no GPU ", quoted, "; choose from ", DescribeGpus(gpus)));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("device ", quoted, " is ambiguous; give the UUID of one of ",
                   DescribeGpus(matches)));
}

std::optional<std::vector<int>> ComputePids(const nvml::Session& nvml,
                                            nvml::Device device) {
  std::vector<nvml::Process> processes(64);
  auto count = static_cast<unsigned>(processes.size());
  nvml::Result result = nvml.processes(device, &count, processes.data());
  if (result == nvml::kInsufficientSize) {
    count *= 2;  // More may start meanwhile.
    processes.resize(count);
    result = nvml.processes(device, &count, processes.data());
  }
  if (result != nvml::kSuccess) return std::nullopt;
  std::vector<int> pids(count);
  for (unsigned i = 0; i < count; ++i) {
    pids[i] = static_cast<int>(processes[i].pid);
  }
  return pids;
}

std::optional<uint64_t> AllocatedBytesIfInPidNamespace(
    const nvml::Session& nvml, nvml::Device device) {
  struct stat space = {};
  nvml::MemoryV2 memory;
  if (stat("/proc/self/ns/pid", &space) != 0 ||
      space.st_ino == kHostPidNamespace || nvml.memory_v2 == nullptr ||
      nvml.memory_v2(device, &memory) != nvml::kSuccess) {
    return std::nullopt;
  }
  return memory.used;
}

// NVML counts by PCI address. CUDA puts the fastest model first, and does not
// count GPUs that it may not use. Empty if that makes no difference here, since
// CUDA is slow to start, or if CUDA does not know these GPUs.
std::vector<Gpu> ReorderedByCuda(const std::vector<Gpu>& gpus) {
  int position = 0;
  if (std::ranges::all_of(gpus, [&](const Gpu& gpu) {
        return gpu.index == position++ && gpu.name == gpus.front().name;
      })) {
    return {};
  }
  std::vector<Gpu> ordered;
  for (const std::string& uuid : UuidsInCudaOrder()) {
    const auto same = std::ranges::find_if(
        gpus, [&](const Gpu& gpu) { return gpu.uuid.ends_with(uuid); });
    if (same == gpus.end()) return {};
    ordered.push_back(*same);
  }
  return ordered;
}

}  // namespace

bool OthersOnGpu(const GpuActivity& activity, bool worker_runs) {
  // Counts processes, because NVML may know the worker by another number.
  if (!activity.pids) return true;
  if (worker_runs) return activity.pids->size() > 1;
  return !activity.pids->empty() ||
         activity.allocated_bytes.value_or(0) >= kSmallestContextBytes;
}

absl::StatusOr<Driver> FindDriver() {
  ASSIGN_OR_RETURN(const auto nvml, nvml::Session::Open());
  NvmlText version = {};
  RETURN_IF_ERROR(nvml->Check(
      nvml->driver_version(version.data(), version.size()), "its version"));
  Driver driver = {.version = version.data()};
  if (nvml->cuda_version(&driver.cuda_version) != nvml::kSuccess) {
    driver.cuda_version = 0;
  }
  return driver;
}

absl::StatusOr<std::vector<Gpu>> ListGpus() {
  ASSIGN_OR_RETURN(const auto nvml, nvml::Session::Open());
  unsigned count = 0;
  RETURN_IF_ERROR(nvml->Check(nvml->count(&count), "the number of GPUs"));
  std::vector<Gpu> gpus;
  absl::Status fault;
  for (unsigned i = 0; i < count; ++i) fault.Update(AppendGpu(*nvml, i, gpus));
  // One GPU that has fallen off the bus must not hide the working ones.
  if (gpus.empty() && !fault.ok()) return fault;
  return gpus;
}

absl::StatusOr<Gpu> FindGpu(absl::string_view device) {
  ASSIGN_OR_RETURN(const std::vector<Gpu> gpus, ListGpus());
  return PickGpu(gpus, device);
}

absl::StatusOr<Gpu> FindVisibleGpu(absl::string_view device) {
  ASSIGN_OR_RETURN(const std::vector<Gpu> gpus, ListGpus());
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  int ordinal = 0;
  if (gpus.empty() || !ParseOrdinal(device, ordinal)) {
    return PickGpu(gpus, device);
  }
  if (const std::vector<Gpu> ordered = ReorderedByCuda(gpus);
      !ordered.empty()) {
    if (ordinal < std::ssize(ordered)) return ordered[ordinal];
    return absl::NotFoundError(absl::StrCat(
        "there is no GPU ", ordinal, " among the ", ordered.size(),
        " that CUDA shows; give the UUID of one of ", DescribeGpus(gpus)));
  }
  if (variable == nullptr) return PickGpu(gpus, device);
  const std::string setting =
      absl::StrCat("CUDA_VISIBLE_DEVICES=\"", absl::CEscape(variable), "\"");
  // As in CUDA, an entry that names no GPU hides all that follow it.
  int visible = 0;
  for (const absl::string_view entry :
       absl::StrSplit(variable, ',', absl::SkipWhitespace())) {
    absl::StatusOr<Gpu> gpu = PickGpu(gpus, absl::StripAsciiWhitespace(entry));
    if (!gpu.ok()) return Annotate(gpu.status(), setting);
    if (visible++ == ordinal) return gpu;
  }
  return absl::NotFoundError(absl::StrCat(
      "there is no GPU ", ordinal, " among the ", visible, " that ", setting,
      " leaves visible; change it, or give the UUID of one of ",
      DescribeGpus(gpus)));
}

absl::StatusOr<GpuActivity> ReadActivity(const std::string& uuid) {
  ASSIGN_OR_RETURN(const auto nvml, nvml::Session::Open());
  nvml::Device device = nullptr;
  const nvml::Result result = nvml->by_uuid(uuid.c_str(), &device);
  if (result == nvml::kNotFound) {
    return absl::NotFoundError(absl::StrCat("there is no GPU ", uuid));
  }
  RETURN_IF_ERROR(nvml->Check(result, absl::StrCat("access to ", uuid)));

  nvml::Memory memory = {};
  int mode = 0;
  return GpuActivity{
      .pids = ComputePids(*nvml, device),
      .free_bytes = nvml->memory(device, &memory) == nvml::kSuccess
                        ? memory.free
                        : std::numeric_limits<uint64_t>::max(),
      .exclusive = nvml->compute_mode(device, &mode) == nvml::kSuccess &&
                   mode == nvml::kComputeExclusiveProcess,
      .allocated_bytes = AllocatedBytesIfInPidNamespace(*nvml, device)};
}

}  // namespace tunerd
