#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "conv/decision.h"
#include "server/common/fair_share.h"
#include "server/common/stats.h"
#include "server/storage/storage.h"
#include "server/sweeps/queue.h"

namespace tunerd {

// The part of a Decide or Tune call that needs sweeps. It holds no thread.
class PendingCall : public std::enable_shared_from_this<PendingCall> {
 public:
  // Is told of the call's progress, from any thread but never from two at once.
  // It must not block or call the PendingCall.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void Begun(int index) = 0;
    // Exactly once for each item.
    virtual void Decided(int index, v1::Decision decision) = 0;
    // The last call.
    virtual void Finished() = 0;
  };

  struct Item {
    int index = 0;  // In the request.
    v1::Key key;
    PlannedSweep sweep;
  };

  // These must last until Listener::Finished.
  struct Parts {
    Storage& storage;
    SweepQueue& queue;
    FairShare& waiting_calls;
    Stats& stats;
  };

  PendingCall(const Parts& parts, DecideOptions options,
              SweepQueue::Priority priority, Requester caller,
              std::vector<Item> items);

  // Queues the sweeps. `listener` may be finished before this returns.
  void Start(Listener& listener);

  // Answers the remaining items with a miss. A job's sweeps become background
  // work, so that its next run finds them; Tune's are dropped. Call only after
  // Start.
  void GiveUp();

 private:
  struct Pending {
    SweepQueue::TicketId ticket = 0;
    bool begun = false;
    std::optional<v1::Decision> fallback;
  };

  void OnBegin(int index);
  void OnEnd(int index, const v1::Key& key, const SweepOutcome& end);
  void Fail(int index, const v1::Decision& failure)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Settle(int index, v1::Decision decision)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Parts parts_;
  const DecideOptions options_;
  const SweepQueue::Priority priority_;
  const Requester caller_;

  absl::Mutex mutex_;
  std::vector<Item> unsubmitted_ ABSL_GUARDED_BY(mutex_);
  std::map<int, Pending> pending_ ABSL_GUARDED_BY(mutex_);
  Listener* listener_ ABSL_GUARDED_BY(mutex_) = nullptr;
  bool admitted_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tunerd
