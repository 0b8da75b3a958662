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
  std::atomic<uint32_t> captured;
  std::atomic<uint32_t> recurring;
};

}  // namespace tunerd
