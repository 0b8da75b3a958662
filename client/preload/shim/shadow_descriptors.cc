#include "client/preload/shim/shadow_descriptors.h"

#include <atomic>
#include <cstdlib>

#include "client/preload/shim/loader.h"

namespace tunerd::preload {
namespace {

// A lookup searches a single bucket, whose keys fill one cache line.
struct alignas(64) Bucket {
  static constexpr int kSlots = 8;
  std::atomic<cudnnBackendDescriptor_t> keys[kSlots];
  ShadowDescriptor* shadows[kSlots];
};

// PyTorch keeps up to 10,000 plans on each thread, each with its configuration.
// The table takes 4 MiB, and pages that are never written take no memory.
constexpr int kBucketBits = 15;
Bucket buckets[1 << kBucketBits];

// How many shadows each bucket holds. One heuristics query makes over a
// thousand descriptors that have none, and these stay in the CPU's cache where
// the buckets would not.
std::atomic<uint8_t> counts[1 << kBucketBits];

std::atomic<uint64_t> last_serial = 0;

Bucket& BucketOf(cudnnBackendDescriptor_t descriptor) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return buckets[reinterpret_cast<uintptr_t>(descriptor) * kGoldenRatio >>
                 (64 - kBucketBits)];
}

std::atomic<uint8_t>& CountOf(const Bucket& bucket) {
  return counts[&bucket - buckets];
}

// -1 if it has none.
int SlotOf(const Bucket& bucket, cudnnBackendDescriptor_t descriptor) {
  if (descriptor == nullptr || CountOf(bucket) == 0) return -1;
  for (int slot = 0; slot < Bucket::kSlots; ++slot) {
    if (bucket.keys[slot].load(std::memory_order_relaxed) == descriptor) {
      return slot;
    }
  }
  return -1;
}

}  // namespace

ShadowDescriptor* AddShadow(cudnnBackendDescriptor_t descriptor,
                            cudnnBackendDescriptorType_t type) {
  auto* shadow =
      static_cast<ShadowDescriptor*>(std::calloc(1, sizeof(ShadowDescriptor)));
  if (shadow == nullptr) return nullptr;
  shadow->type = type;
  shadow->serial = ++last_serial;
  Bucket& bucket = BucketOf(descriptor);
  for (int slot = 0; slot < Bucket::kSlots; ++slot) {
    cudnnBackendDescriptor_t vacant = nullptr;
    if (bucket.keys[slot].compare_exchange_strong(vacant, descriptor)) {
      ++CountOf(bucket);
      return bucket.shadows[slot] = shadow;
    }
  }
  std::free(shadow);
  return nullptr;
}

ShadowDescriptor* FindShadow(cudnnBackendDescriptor_t descriptor) {
  const Bucket& bucket = BucketOf(descriptor);
  const int slot = SlotOf(bucket, descriptor);
  return slot < 0 ? nullptr : bucket.shadows[slot];
}

void RemoveShadow(cudnnBackendDescriptor_t descriptor) {
  Bucket& bucket = BucketOf(descriptor);
  const int slot = SlotOf(bucket, descriptor);
  if (slot < 0) return;
  ShadowDescriptor* shadow = bucket.shadows[slot];
  bucket.keys[slot] = nullptr;
  --CountOf(bucket);
  if (shadow->answer != nullptr) LoadedAgent().release_answer(shadow->answer);
  if (shadow->engine != nullptr) LoadedAgent().release_engine(shadow->engine);
  if (shadow->plan != nullptr) LoadedAgent().release_plan(shadow->plan);
  std::free(shadow);
}

}  // namespace tunerd::preload
