#pragma once

#include <sys/types.h>

#include "absl/status/statusor.h"
#include "cache/cache.h"
#include "server/common/stats.h"

namespace tunerd {

// Handles AddSavings and ListSavings. They may wait for the disk. Thread-safe.
class SavingsHandler {
 public:
  // The arguments must outlive the handler.
  SavingsHandler(Cache& cache, Stats& stats) : cache_(cache), stats_(stats) {}

  absl::Status Add(uid_t user, const v1::AddSavingsRequest& request);

  absl::StatusOr<v1::ListSavingsResponse> List(
      const v1::ListSavingsRequest& request) {
    return cache_.ListSavings(request);
  }

 private:
  Cache& cache_;
  Stats& stats_;
};

}  // namespace tunerd
