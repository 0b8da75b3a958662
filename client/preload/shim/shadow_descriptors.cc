#include "client/preload/shim/shadow_descriptors.h"

#include <atomic>
#include <cstdlib>

#include "client/preload/shim/loader.h"

namespace tunerd::preload {
namespace {

// A descriptor can be in one bucket only, whose keys are one cache line.
struct alignas(64) Bucket {
  static constexpr int kSlots = 8;
  std::atomic<cudnnBackendDescriptor_t> keys[kSlots];
  ShadowDescriptor* notes[kSlots];
};

// A few dozen descriptors are alive at a time, or some thousands in a program
// that keeps its graphs. Pages that are never written take no memory.
constexpr int kBucketBits = 12;
Bucket buckets[1 << kBucketBits];

std::atomic<uint64_t> last_serial = 0;

Bucket& BucketOf(cudnnBackendDescriptor_t descriptor) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return buckets[reinterpret_cast<uintptr_t>(descriptor) * kGoldenRatio >>
                 (64 - kBucketBits)];
}

// -1 if it has none.
int SlotOf(const Bucket& bucket, cudnnBackendDescriptor_t descriptor) {
  for (int slot = 0; descriptor != nullptr && slot < Bucket::kSlots; ++slot) {
    if (bucket.keys[slot].load(std::memory_order_relaxed) == descriptor) {
      return slot;
    }
  }
  return -1;
}

}  // namespace

ShadowDescriptor* AddShadow(cudnnBackendDescriptor_t descriptor,
                            cudnnBackendDescriptorType_t type) {
  auto* note =
      static_cast<ShadowDescriptor*>(std::calloc(1, sizeof(ShadowDescriptor)));
  if (note == nullptr) return nullptr;
  note->type = type;
  note->serial = ++last_serial;
  Bucket& bucket = BucketOf(descriptor);
  for (int slot = 0; slot < Bucket::kSlots; ++slot) {
    cudnnBackendDescriptor_t vacant = nullptr;
    if (bucket.keys[slot].compare_exchange_strong(vacant, descriptor)) {
      return bucket.notes[slot] = note;
    }
  }
  std::free(note);
  return nullptr;
}

ShadowDescriptor* FindShadow(cudnnBackendDescriptor_t descriptor) {
  const Bucket& bucket = BucketOf(descriptor);
  const int slot = SlotOf(bucket, descriptor);
  return slot < 0 ? nullptr : bucket.notes[slot];
}

void Forget(cudnnBackendDescriptor_t descriptor) {
  Bucket& bucket = BucketOf(descriptor);
  const int slot = SlotOf(bucket, descriptor);
  if (slot < 0) return;
  ShadowDescriptor* note = bucket.notes[slot];
  bucket.keys[slot] = nullptr;
  if (note->answer != nullptr) LoadedAgent().release_answer(note->answer);
  if (note->stored_plan != nullptr) {
    LoadedAgent().release_plan(note->stored_plan);
  }
  std::free(note);
}

}  // namespace tunerd::preload
