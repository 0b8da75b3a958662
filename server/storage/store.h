#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "cache/cache.h"

namespace tunerd {

// The cache, and what has yet to be written to it: counts of hits, and the
// latest results whose commit failed. Thread-safe.
class Store {
 public:
  static constexpr size_t kMaxUnstored = 256;

  explicit Store(std::unique_ptr<Cache> cache) : cache_(std::move(cache)) {}

  Cache& cache() { return *cache_; }

  absl::StatusOr<Lookup> Find(const v1::Key& key);
  // The same, but a damaged entry is absent, so that a sweep replaces it.
  absl::StatusOr<Lookup> FindToSweep(const v1::Key& key);
  absl::StatusOr<std::vector<v1::Plan>> Plans(const v1::Key& key);

  // Commits a result, or failing that keeps it for Find and returns why.
  absl::Status Put(const v1::Entry& entry, std::vector<v1::Plan> plans,
                   bool under_denial = false);

  // Whether `entry` was Put as swept under a denial, or that cannot be read.
  bool SweptUnderDenial(const v1::Entry& entry);

  // Cache::Clear, which also drops the matching results that are not stored.
  absl::StatusOr<uint64_t> Clear(const v1::ClearRequest& request);

  // Touches no file.
  void CountHit(const v1::Key& key);

  // Writes what is outstanding, as far as the disk allows.
  void Flush();

  std::vector<std::string> Warnings() const;

 private:
  struct Unstored {
    std::string key;
    v1::Entry entry;
    std::vector<v1::Plan> plans;
    bool under_denial = false;
    absl::Status why;
  };

  std::shared_ptr<const Unstored> FindUnstored(const v1::Key& key) const;
  void DropUnstored(const std::string& key)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Commit(const Unstored& result);
  bool StoreOldest();
  void FlushHits();

  const std::unique_ptr<Cache> cache_;

  // Keeps a late commit from undoing a Clear.
  absl::Mutex retry_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);

  mutable absl::Mutex mutex_;
  std::deque<std::shared_ptr<const Unstored>> unstored_ ABSL_GUARDED_BY(mutex_);
  // By the serialized key, which is a tenth of the message's size.
  absl::flat_hash_map<std::string, uint64_t> hits_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tunerd
