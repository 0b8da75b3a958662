#pragma once

#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "rewrite/schedule.h"
#include "tuner/worker/handles.h"
#include "tuner/worker/stopwatch.h"

namespace tunerd {

// Times a rewrite's copy in alternation with a cudaMemcpyAsync that reads and
// writes as many bytes in all. Both start with nothing of theirs in the L2
// cache.
class CopyTimer {
 public:
  struct Times {
    double copy_us;
    double memcpy_us;
  };

  static absl::StatusOr<CopyTimer> Create();

  // `copy` is one of a schedule for `problem`.
  absl::StatusOr<Times> Time(const v1::Problem& problem,
                             const rewrite::Schedule::Copy& copy, int rounds);

 private:
  CopyTimer(Stream stream, Stopwatch stopwatch, size_t l2_bytes)
      : stream_(std::move(stream)),
        stopwatch_(std::move(stopwatch)),
        l2_bytes_(l2_bytes) {}

  Stream stream_;
  Stopwatch stopwatch_;
  size_t l2_bytes_;
  DeviceMemory<> memory_;
  size_t capacity_ = 0;
};

}  // namespace tunerd
