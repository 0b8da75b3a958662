#include "tuner/worker/cuda_inspector.h"

#include <algorithm>

#include "base/status.h"
#include "tuner/worker/handles.h"
#include "tuner/worker/kernels.h"

namespace tunerd {
namespace {

// The kernels' arguments and results, which travel in one copy each way.
struct ReferenceTray {
  Index outputs[kMaxSamples];
  Sum sums[kMaxSamples];
};

struct ObserveTray {
  Tally tally;
  std::array<uint32_t, 4> trampled;
  int64_t offsets[kMaxSamples];
  uint64_t samples[kMaxSamples];
};

class CudaInspector : public Inspector {
 public:
  CudaInspector(cudaStream_t stream, DeviceMemory<> scratch)
      : stream_(stream), scratch_(std::move(scratch)) {}

  void FillRandom(Format format, void* data, int64_t count, double scale,
                  uint64_t seed) override {
    LaunchFill(stream_, format, data, count, scale, seed);
  }

  void Poison(void* data, size_t bytes) override {
    cudaMemsetAsync(data, kPoison, bytes, stream_);
  }

  absl::StatusOr<std::vector<Sum>> Reference(
      const Geometry& geometry, absl::Span<const Index> outputs) override {
    ReferenceTray tray{};
    std::ranges::copy(outputs, tray.outputs);
    RETURN_IF_ERROR(RoundTrip(tray, [&](ReferenceTray* on_gpu) {
      LaunchReference(stream_, geometry, on_gpu->outputs,
                      static_cast<int>(outputs.size()), on_gpu->sums);
    }));
    return std::vector(tray.sums, tray.sums + outputs.size());
  }

  absl::StatusOr<Observation> Observe(
      Format format, const void* output, int64_t span,
      const std::array<const void*, 4>& guards,
      absl::Span<const int64_t> offsets) override {
    ObserveTray tray{};
    std::ranges::copy(offsets, tray.offsets);
    RETURN_IF_ERROR(RoundTrip(tray, [&](ObserveTray* on_gpu) {
      LaunchObserve(stream_,
                    {.format = format,
                     .output = output,
                     .span = span,
                     .tally = &on_gpu->tally,
                     .guards = {guards[0], guards[1], guards[2], guards[3]},
                     .guard_bytes = kGuardBytes,
                     .trampled = on_gpu->trampled.data(),
                     .offsets = on_gpu->offsets,
                     .sample_count = static_cast<int>(offsets.size()),
                     .samples = on_gpu->samples});
    }));
    return Observation{tray.tally,
                       tray.trampled,
                       {tray.samples, tray.samples + offsets.size()}};
  }

  void Copy(void* to, const void* from, size_t bytes) override {
    cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_);
  }

  absl::StatusOr<uint64_t> CountDifferent(Format format, const void* a,
                                          const void* b, int64_t span,
                                          double most) override {
    Counter count = 0;
    RETURN_IF_ERROR(RoundTrip(count, [&](Counter* on_gpu) {
      LaunchCountDifferent(stream_, format, a, b, span, most, on_gpu);
    }));
    return count;
  }

 private:
  // Also reports the errors of the calls that return none.
  template <typename Tray, typename Launch>
  absl::Status RoundTrip(Tray& tray, Launch launch) {
    auto* on_gpu = reinterpret_cast<Tray*>(scratch_.get());
    cudaMemcpyAsync(on_gpu, &tray, sizeof tray, cudaMemcpyHostToDevice,
                    stream_);
    launch(on_gpu);
    cudaMemcpyAsync(&tray, on_gpu, sizeof tray, cudaMemcpyDeviceToHost,
                    stream_);
    cudaStreamSynchronize(stream_);
    return CheckCuda(cudaGetLastError(), "checking the result");
  }

  cudaStream_t stream_;
  const DeviceMemory<> scratch_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Inspector>> NewCudaInspector(
    cudaStream_t stream) {
  ASSIGN_OR_RETURN(
      DeviceMemory<> scratch,
      NewDeviceMemory(std::max(sizeof(ReferenceTray), sizeof(ObserveTray))));
  return std::make_unique<CudaInspector>(stream, std::move(scratch));
}

}  // namespace tunerd
