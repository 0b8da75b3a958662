#include "tuner/worker/stopwatch.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/status.h"

namespace tunerd {
namespace {

// A time slice lasts about 2 ms.
constexpr uint64_t kWatchNs = 2'500'000;
constexpr uint64_t kDisturbedNs = 1'000'000;

constexpr int kEmptyLaps = 8;
// No launch takes less, and a time of zero would mean "did not run".
constexpr float kLeastUs = 0.5;

}  // namespace

absl::StatusOr<Stopwatch> Stopwatch::Create(cudaStream_t stream) {
  ASSIGN_OR_RETURN(MappedMemory<GateState> gate, NewMappedMemory<GateState>());
  Stopwatch stopwatch(stream, std::move(gate));
  for (int i = 0; i < kEmptyLaps; ++i) {
    RETURN_IF_ERROR(stopwatch.Start(absl::Milliseconds(5), absl::OkStatus));
  }
  ASSIGN_OR_RETURN(const std::vector<Lap> empty, stopwatch.Finish());
  stopwatch.empty_lap_us_ = std::ranges::min(empty, {}, &Lap::gpu_us).gpu_us;
  return stopwatch;
}

absl::Status Stopwatch::Start(absl::Duration patience,
                              const std::function<absl::Status()>& enqueue) {
  const size_t first = 2 * laps_.size();
  while (events_.size() < first + 2) {
    ASSIGN_OR_RETURN(Event event, NewEvent());
    events_.push_back(std::move(event));
  }
  LaunchGate(stream_, gate(), ++gates_, absl::ToInt64Nanoseconds(patience));
  cudaEventRecord(events_[first].get(), stream_);
  const absl::Time start = Clock::Steady().Now();
  absl::Status enqueued = enqueue();
  const absl::Duration host = Clock::Steady().Now() - start;
  cudaEventRecord(events_[first + 1].get(), stream_);
  const bool leaked = host > patience / 2 &&
                      cudaEventQuery(events_[first].get()) != cudaErrorNotReady;
  gate()->opened = gates_;
  // "Not ready" would stay behind as the last error.
  if (cudaPeekAtLastError() == cudaErrorNotReady) cudaGetLastError();
  laps_.push_back(
      {0, static_cast<float>(absl::ToDoubleMicroseconds(host)), leaked});
  return enqueued;
}

absl::StatusOr<std::vector<Stopwatch::Lap>> Stopwatch::Finish() {
  std::vector<Lap> laps = std::exchange(laps_, {});
  RETURN_IF_ERROR(
      CheckCuda(cudaStreamSynchronize(stream_), "running the kernel"));
  for (size_t i = 0; i < laps.size(); ++i) {
    float ms = 0;
    RETURN_IF_ERROR(CheckCuda(cudaEventElapsedTime(&ms, events_[2 * i].get(),
                                                   events_[2 * i + 1].get()),
                              "reading the timer"));
    laps[i].gpu_us = std::max(ms * 1000 - empty_lap_us_, kLeastUs);
  }
  return laps;
}

void Stopwatch::Watch() {
  disturbed_ = false;
  gate()->held_ns = 0;
  gate()->stolen_ns = 0;
  // This gate's number is never opened, so it holds until its time-out.
  LaunchGate(stream_, gate(), gates_ + (1U << 30), kWatchNs);
}

bool Stopwatch::Disturbed() {
  // Another busy process takes about half of the GPU's time.
  const auto suspicious = [this] {
    const uint64_t stolen_ns = gate()->stolen_ns;
    return stolen_ns >= kDisturbedNs && stolen_ns >= gate()->held_ns / 10;
  };
  if (!disturbed_ && suspicious()) {
    // Look once more, since a single pause may have had another cause.
    Watch();
    cudaStreamSynchronize(stream_);
    disturbed_ = suspicious();
  }
  return disturbed_;
}

}  // namespace tunerd
