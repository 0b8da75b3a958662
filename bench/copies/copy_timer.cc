#include "bench/copies/copy_timer.h"

#include <functional>
#include <vector>

#include "base/integers.h"
#include "base/status.h"
#include "conv/problem.h"
#include "rewrite/gpu/copier.h"
#include "tuner/measure/trial.h"

namespace tunerd {

absl::StatusOr<CopyTimer> CopyTimer::Create() {
  int l2_bytes = 0;
  RETURN_IF_ERROR(
      CheckCuda(cudaDeviceGetAttribute(&l2_bytes, cudaDevAttrL2CacheSize, 0),
                "asking the GPU"));
  ASSIGN_OR_RETURN(Stream stream, NewStream());
  ASSIGN_OR_RETURN(Stopwatch stopwatch, Stopwatch::Create(stream.get()));
  return CopyTimer(std::move(stream), std::move(stopwatch), l2_bytes);
}

absl::StatusOr<CopyTimer::Times> CopyTimer::Time(
    const v1::Problem& problem, const rewrite::Schedule::Copy& copy,
    int rounds) {
  constexpr int64_t kAlignment = 512;
  const int64_t outer_bytes = Span(rewrite::TensorOf(problem, copy.role)) *
                              ElementBytes(problem.dtype());
  // Enough for either tensor, and for either end of the plain copy.
  const size_t part = CeilTo(outer_bytes + copy.traffic_bytes, kAlignment);
  if (2 * part + l2_bytes_ > capacity_) {
    memory_.reset();
    capacity_ = 2 * part + l2_bytes_;
    ASSIGN_OR_RETURN(memory_, NewDeviceMemory(capacity_));
  }
  char* const outer = memory_.get();
  char* const inner = outer + part;
  cudaStream_t stream = stream_.get();
  ASSIGN_OR_RETURN(const rewrite::Copier copier,
                   rewrite::Copier::Load(copy.launch));
  const std::function<absl::Status()> rivals[] = {
      [&] { return copier.Enqueue(stream, outer, inner); },
      [&] {
        return CheckCuda(
            cudaMemcpyAsync(inner, outer, CeilTo(copy.traffic_bytes / 2, 16),
                            cudaMemcpyDeviceToDevice, stream),
            "copying");
      }};

  // The first round warms up.
  for (int round = 0; round <= rounds; ++round) {
    for (const auto& enqueue : rivals) {
      cudaMemsetAsync(inner + part, 0, l2_bytes_, stream);
      RETURN_IF_ERROR(stopwatch_.Start(absl::Milliseconds(5), enqueue));
    }
  }
  ASSIGN_OR_RETURN(const std::vector<Stopwatch::Lap> laps, stopwatch_.Finish());
  std::vector<double> samples[2];
  for (size_t i = 2; i < laps.size(); ++i)
    samples[i % 2].push_back(laps[i].gpu_us);
  return Times{Typical(samples[0]), Typical(samples[1])};
}

}  // namespace tunerd
