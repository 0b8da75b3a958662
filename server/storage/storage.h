// Where the daemon reads and commits entries.
//
//   Storage ─┬─ LocalStorage ── Cache ── the machine's SQLite file
//            └─ RemoteSync ──── remote::Tier ── Redis or a shared folder
//
// An entry reaches Redis in Commit, right after its sweep, or later through
// SyncLater. Both end in remote::Tier::Offer (cache/remote/tier.cc), which
// writes through cache/remote/redis.cc.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cache/cache.h"
#include "cache/remote/tier.h"
#include "conv/key_state.h"
#include "server/storage/local_storage.h"
#include "server/storage/remote_sync.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// The local cache and the optional shared tier behind one interface. While the
// tier fails, the daemon works as if it had none. Thread-safe.
class Storage {
 public:
  // `tier` may be null.
  Storage(std::unique_ptr<Cache> cache, std::unique_ptr<remote::Tier> tier);

  // For what is never shared: pins, denials, claims, facts and listings.
  Cache& cache() { return local_.cache(); }
  // For status and metrics. Null without a shared tier.
  const RemoteSync* remote() const { return remote_.get(); }

  // These never wait for a write or the tier, so a call may use them.

  // With `or_nearest`, a key that has no entry gets KeyState::nearest.
  absl::StatusOr<KeyState> Find(const v1::Key& key, bool or_nearest = false) {
    return local_.Find(key, or_nearest);
  }
  absl::StatusOr<std::vector<v1::Plan>> Plans(const v1::Key& key) {
    return local_.Plans(key);
  }
  bool SweptUnderDenial(const v1::Entry& entry) {
    return local_.SweptUnderDenial(entry);
  }
  // Counts a use of the entry that gave `answer`, a decision for `key`.
  void CountHit(const v1::Key& key, const v1::Decision& answer);
  // Has another thread put the better of the local and the shared entry in both
  // places. The shared one wins a tie. With `or_nearest`, if neither exists,
  // that thread fetches the nearest size.
  void SyncLater(const v1::Key& key, bool or_nearest = false);

  // The rest may wait for the disk and the tier.

  // If the tier's entry is better than the one in `state`, stores it locally
  // and puts it in `state`.
  void FetchShared(const v1::Key& key, KeyState& state);

  // Stores the tier's nearest size locally, and reads `state` again.
  void FetchSharedNearest(const v1::Key& key, KeyState& state);

  // Keeps other machines from sweeping `key` while the result lives. Null if
  // another machine is sweeping it.
  std::unique_ptr<RemoteSync::Lease> TryLease(const v1::Key& key);

  // Offers a sweep's result to the tier, stores the better of it and the tier's
  // entry, and returns the key's new state. `before` is the state in which the
  // sweep began. A failed write shows as KeyState::not_stored.
  KeyState Commit(v1::Entry entry, std::vector<v1::Plan> plans,
                  const KeyState& before);

  // Does what admin.proto says.
  absl::StatusOr<v1::ClearResponse> Clear(const v1::ClearRequest& request);

  // Writes the counts of hits, and retries the commits that failed.
  void Flush() { local_.Flush(); }

  std::vector<std::string> Warnings() const;

 private:
  enum class Origin { kSweep, kSweepUnderDenial, kTier };

  void StoreLocally(remote::Tier::Shared result, Origin origin,
                    KeyState& state);

  LocalStorage local_;
  const std::unique_ptr<RemoteSync> remote_;
};

}  // namespace tunerd
