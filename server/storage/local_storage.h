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

// The local half of Storage: the cache, plus what is waiting in memory to be
// written to it. That is the counts of hits, and the latest results whose
// commit failed. Thread-safe.
class LocalStorage {
 public:
  static constexpr size_t kMaxUnstored = 256;

  explicit LocalStorage(std::unique_ptr<Cache> cache)
      : cache_(std::move(cache)) {}

  Cache& cache() { return *cache_; }

  // With `or_nearest`, a key that has no entry gets KeyState::nearest.
  absl::StatusOr<KeyState> Find(const v1::Key& key, bool or_nearest = false);
  absl::StatusOr<std::vector<v1::Plan>> Plans(const v1::Key& key);

  // Commits a result. If that fails, returns the error and keeps the result in
  // memory, where Find sees it and Flush retries it.
  absl::Status Put(const v1::Entry& entry, std::vector<v1::Plan> plans,
                   bool under_denial = false);

  // Whether `entry` was Put with `under_denial`. Also true if the record of
  // that cannot be read.
  bool SweptUnderDenial(const v1::Entry& entry);

  // Cache::Clear, which also drops the matching results that are not stored.
  absl::StatusOr<uint64_t> Clear(const v1::ClearRequest& request);

  // Touches no file.
  void CountHit(const v1::Key& key);

  // Writes what is outstanding, as far as the disk allows, and indexes what
  // earlier releases have written.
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
  void DropUnstoredFailures(v1::Entry& nearest) const;
  void DropUnstored(const std::string& key)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Commit(const Unstored& result);
  bool StoreOldest();
  void FlushHits();

  const std::unique_ptr<Cache> cache_;

  // Keeps a retried commit from bringing back what Clear has deleted.
  absl::Mutex retry_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);

  mutable absl::Mutex mutex_;
  std::deque<std::shared_ptr<const Unstored>> unstored_ ABSL_GUARDED_BY(mutex_);
  // Indexed by the serialized key, which takes a tenth of the message's memory.
  absl::flat_hash_map<std::string, uint64_t> hits_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tunerd
