#pragma once

#include <string>

#include "absl/container/flat_hash_set.h"
#include "server/gpu/gpu_inventory.h"
#include "server/storage/storage.h"
#include "server/sweeps/queue.h"

namespace tunerd {

// Finds background work: deep sweeps of quick and provisional entries, most
// used first. For one thread.
class Deepener {
 public:
  Deepener(const GpuInventory& inventory, Storage& storage, SweepQueue& queue)
      : inventory_(inventory), storage_(storage), queue_(queue) {}

  // Queues a few. False if nothing is left to try for now.
  bool Refill();

 private:
  bool Offer(const v1::Key& key);

  const GpuInventory& inventory_;
  Storage& storage_;
  SweepQueue& queue_;

  // Keys already queued once. Without this, an entry that sweeps cannot improve
  // would hold up the others.
  absl::flat_hash_set<std::string> tried_;
  absl::Time forget_at_ = absl::InfinitePast();
};

}  // namespace tunerd
