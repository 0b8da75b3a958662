#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tuner/worker/handles.h"
#include "tuner/worker/kernels.h"

namespace tunerd {

// Times work on the GPU alone. A call into cuDNN can cost the host far more
// than its kernel costs the GPU, and events around the call would measure that.
// So a spinning kernel, the gate, holds the stream until all is enqueued.
class Stopwatch {
 public:
  struct Lap {
    float gpu_us;  // Without what the timer's own events take.
    float host_us;
    // The gate gave up first, so gpu_us may include up to host_us of waiting.
    bool leaked;
  };

  // `stream` must outlive the stopwatch.
  static absl::StatusOr<Stopwatch> Create(cudaStream_t stream);

  // Enqueues a lap, and does not wait for it. The gate holds for `patience` at
  // most, since `enqueue` may itself wait for the GPU: to load code, or because
  // the queue is full.
  absl::Status Start(absl::Duration patience,
                     const std::function<absl::Status()>& enqueue);

  // Waits for the stream, and returns the laps since the last call.
  absl::StatusOr<std::vector<Lap>> Finish();

  // Forgets past disturbances, and keeps the GPU busy for longer than a time
  // slice to look for new ones. Does not wait.
  void Watch();

  // Whether gates were kept from running since Watch(), which happens when
  // another process has work for the GPU. An idle process does not count. It
  // may wait for the stream, so no lap must be in flight.
  bool Disturbed();

 private:
  Stopwatch(cudaStream_t stream, MappedMemory<GateState> gate)
      : stream_(stream), gate_(std::move(gate)) {}

  volatile GateState* gate() const { return gate_.get(); }

  cudaStream_t stream_;
  MappedMemory<GateState> gate_;
  uint32_t gates_ = 0;
  float empty_lap_us_ = 0;
  bool disturbed_ = false;
  std::vector<Event> events_;  // Two for each lap, kept for reuse.
  std::vector<Lap> laps_;
};

}  // namespace tunerd
