#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// What v1::Counters reports, as threads count it.
struct Stats {
  using Counter = std::atomic<uint64_t>;

  // Counts a decision that goes to a client.
  void Count(const v1::Decision& decision);

  v1::Counters Snapshot() const;

  Counter hits;
  Counter nearest;  // Not among the hits.
  std::array<Counter, v1::MissReason_ARRAYSIZE> misses;
  Counter errors;
  Counter sweeps;
  Counter sweep_micros;
  Counter rejected_candidates;
  Counter worker_starts;
  Counter worker_failures;
  Counter saved_micros;  // Of GPU time, as clients have estimated it.
};

}  // namespace tunerd
