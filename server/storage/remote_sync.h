#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "cache/remote/tier.h"
#include "server/common/periodic.h"
#include "server/storage/store.h"
#include "tuner/search/sweep.h"

namespace tunerd {

// The daemon's dealings with its shared tier. Without one, or while that fails,
// the daemon is simply on its own. What it knows of its own machine goes before
// merit: it takes no entry that ranks a kernel that has failed here, and gives
// none that a denial may have shaped. Thread-safe.
class RemoteSync {
 public:
  // The right to sweep a key, renewed while this lives.
  class Lease {
   public:
    Lease() = default;  // Where there is nobody to ask.
    Lease(remote::Tier& tier, v1::Key key);
    ~Lease();

   private:
    remote::Tier* const tier_ = nullptr;
    const v1::Key key_;
    std::optional<Periodic> renewal_;
  };

  // `tier` may be null. `store` must outlive this.
  RemoteSync(std::unique_ptr<remote::Tier> tier, Store& store);
  ~RemoteSync();

  remote::Tier* tier() const { return tier_.get(); }

  // Entries taken from the tier.
  uint64_t adopted() const { return adopted_; }

  // Returns at once. Soon after, the better of the stored and the shared entry
  // is in both places, and the shared one if neither is better.
  void ReconcileLater(
      const v1::Key& key,
      remote::Tier::Tie tie = remote::Tier::Tie::kFirstPublished);

  // The rest wait for the tier, and are for the thread that sweeps.

  // Stores the shared entry, also in `lookup`, if that holds none as good.
  void Pull(const v1::Key& key, Lookup& lookup);

  // Null while another machine sweeps `key`.
  std::unique_ptr<Lease> TryLease(const v1::Key& key);

  // Publishes a sweep that began with `before`, and stores the entry that
  // wins, also in `lookup`.
  void Commit(SweepResult result, const Knowledge& before, Lookup& lookup);

 private:
  struct Errand {
    v1::Key key;
    remote::Tier::Tie tie;
  };

  enum class Origin { kSweep, kSweepUnderDenial, kTier };

  void Keep(remote::Tier::Shared shared, Origin origin, Lookup& lookup);
  // The shared entry, if it is to replace `ours`. Otherwise `ours` is
  // published, unless it is `withheld`.
  absl::StatusOr<std::optional<remote::Tier::Shared>> Exchange(
      const remote::Tier::Shared& ours, absl::Span<const v1::Denial> denials,
      bool withheld, remote::Tier::Tie tie);
  void RunErrands();
  // False if the errand should be tried again.
  bool Reconcile(const Errand& errand);
  bool HasWork() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);

  const std::unique_ptr<remote::Tier> tier_;
  Store& store_;
  std::atomic<uint64_t> adopted_ = 0;

  absl::Mutex mutex_;
  std::map<std::string, Errand> errands_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace tunerd
