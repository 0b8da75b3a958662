#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "base/periodic.h"
#include "cache/remote/tier.h"
#include "conv/key_state.h"
#include "server/storage/local_storage.h"

namespace tunerd {

// The remote half of Storage: exchanges entries with the shared tier.
//
// The better measured entry wins (conv/merit.h), with two exceptions. A remote
// entry does not replace ours if it ranks a kernel or a rewrite that failed on
// this machine, if one of its winners is denied here, or if only ours was
// searched for rewrites. An entry swept while a denial was active is not
// published, because it may lack the fastest kernel.
//
// Thread-safe.
class RemoteSync {
 public:
  // This machine's right to sweep a key. It is renewed until destroyed.
  class Lease {
   public:
    Lease() = default;  // Holds nothing: there is no tier, or it has failed.
    Lease(remote::Tier& tier, v1::Key key);
    ~Lease();

   private:
    remote::Tier* const tier_ = nullptr;
    const v1::Key key_;
    std::optional<Periodic> renewal_;
  };

  // `local` must outlive this.
  RemoteSync(std::unique_ptr<remote::Tier> tier, LocalStorage& local);
  ~RemoteSync();

  remote::Tier& tier() const { return *tier_; }

  // The number of entries taken from the tier.
  uint64_t adoptions() const { return adoptions_; }
  void CountAdoption() { ++adoptions_; }

  // Queues an Exchange of the key's stored entry, or a fetch if it has none,
  // and returns at once. A failed Exchange is retried until the tier is back.
  // With `or_nearest`, a fetch that finds nothing goes on with FetchNearest.
  void SyncLater(const v1::Key& key, remote::Tier::Tie tie,
                 bool or_nearest = false);

  // The rest wait for the tier.

  // The shared entry, if it should replace the one in `state`.
  std::optional<remote::Tier::Shared> FetchBetter(const v1::Key& key,
                                                  const KeyState& state);

  // Stores the tier's entry for the nearest size of the key's layer, and the
  // entries that hold that layer's failures.
  void FetchNearest(const v1::Key& key);

  // Publishes `ours`, unless it is `withheld` or the tier's entry wins. Returns
  // the tier's entry if that should replace `ours` locally.
  absl::StatusOr<std::optional<remote::Tier::Shared>> Exchange(
      const remote::Tier::Shared& ours, absl::Span<const v1::Denial> denials,
      bool withheld, remote::Tier::Tie tie);

  // Whether Exchange failed because of the tier, and not because of the entry.
  static bool IsRetryable(const absl::Status& status);

  // Null while another machine sweeps `key`.
  std::unique_ptr<Lease> TryLease(const v1::Key& key);

 private:
  struct SyncTask {
    v1::Key key;
    remote::Tier::Tie tie;
    bool or_nearest = false;
  };

  using SyncTasks = std::map<std::string, SyncTask>;  // By FullKey.

  static void Enqueue(const SyncTask& task, SyncTasks& tasks);
  bool Adopt(const remote::Tier::Shared& theirs,
             const std::optional<v1::Entry>& replaced);
  // Whether the key has a local entry afterwards.
  bool FetchIfAbsent(const v1::Key& key);

  void RunTasks();
  // False if the task should be tried again.
  bool Sync(const SyncTask& task);
  bool HasWork() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);

  const std::unique_ptr<remote::Tier> tier_;
  LocalStorage& local_;
  std::atomic<uint64_t> adoptions_ = 0;

  absl::Mutex mutex_;
  SyncTasks tasks_ ABSL_GUARDED_BY(mutex_);
  // Tasks that failed. They run only when `tasks_` is empty, so that entries
  // which a read-only tier never takes do not hold up fetches.
  SyncTasks retries_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace tunerd
