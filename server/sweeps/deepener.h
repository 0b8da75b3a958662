#pragma once

#include <string>

#include "absl/container/flat_hash_set.h"
#include "server/gpu/gpu_inventory.h"
#include "server/storage/store.h"
#include "server/sweeps/queue.h"

namespace tunerd {

// Finds background work: deep sweeps of quick and provisional entries, most
// used first. For one thread.
class Deepener {
 public:
  Deepener(const GpuInventory& inventory, Store& store, SweepQueue& queue)
      : inventory_(inventory), store_(store), queue_(queue) {}

  // Queues a few. False if nothing is left to try for now.
  bool Refill();

 private:
  bool Offer(const v1::Key& key);

  const GpuInventory& inventory_;
  Store& store_;
  SweepQueue& queue_;

  // An entry that a sweep does not improve must not hold up the others.
  absl::flat_hash_set<std::string> tried_;
  absl::Time forget_at_ = absl::InfinitePast();
};

}  // namespace tunerd
