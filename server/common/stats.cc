#include "server/common/stats.h"

#include <numeric>

namespace tunerd {

void Stats::Count(const v1::Decision& decision) {
  switch (decision.outcome()) {
    case v1::OUTCOME_HIT:
    case v1::OUTCOME_PINNED:
      ++hits;
      break;
    case v1::OUTCOME_NEAREST:
      ++nearest;
      break;
    case v1::OUTCOME_MISS:
      ++misses[decision.miss_reason()];
      break;
    case v1::OUTCOME_ERROR:
      ++errors;
      break;
    default:  // A sweep counts once, however many it answers.
      break;
  }
}

v1::Counters Stats::Snapshot() const {
  v1::Counters counters;
  counters.set_hits(hits);
  counters.set_misses(
      std::accumulate(misses.begin(), misses.end(), uint64_t{0}));
  counters.set_errors(errors);
  counters.set_nearest(nearest);
  counters.set_sweeps(sweeps);
  counters.set_sweep_seconds(static_cast<double>(sweep_micros) / 1e6);
  counters.set_rejected_candidates(rejected_candidates);
  counters.set_worker_starts(worker_starts);
  counters.set_worker_failures(worker_failures);
  return counters;
}

}  // namespace tunerd
