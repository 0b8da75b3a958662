// The preload shim includes this file, so it may use only the C library.
#pragma once

#include <atomic>
#include <cstdint>

namespace tunerd {

// The counters of one record of a job's log; job.proto describes them. They lie
// in the mapped file, so counting costs no system call, and the counts survive
// a process that is killed.
struct Usage {
  std::atomic<uint64_t> executions;
  std::atomic<uint64_t> rewritten_executions;
  std::atomic<uint64_t> served_ns;
  std::atomic<uint64_t> heuristic_ns;
};

// A size that has run this often keeps coming back. One step of a deep network
// runs a layer up to 36 times, as in ResNet-152.
inline constexpr uint64_t kRecurringExecutions = 40;

}  // namespace tunerd
