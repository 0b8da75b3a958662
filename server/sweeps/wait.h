#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "conv/decision.h"
#include "server/common/stats.h"
#include "server/storage/store.h"
#include "server/sweeps/queue.h"

namespace tunerd {

// Bounds the calls that wait, so that no caller can shut the others out.
// Thread-safe.
class WaitingRoom {
 public:
  explicit WaitingRoom(int capacity) : capacity_(capacity) {}

  // Gives the miss that refuses the call, unless it may wait.
  std::optional<v1::Decision> Enter(uint64_t caller);
  void Leave(uint64_t caller);

 private:
  const int capacity_;
  absl::Mutex mutex_;
  int calls_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<uint64_t, int> by_caller_ ABSL_GUARDED_BY(mutex_);
};

// The part of a Decide or Tune call that needs sweeps. It holds no thread.
class Wait : public std::enable_shared_from_this<Wait> {
 public:
  // Hears of the wait's progress: on any thread, but one call at a time. It
  // must not block or call the Wait.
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
    Demand demand;
    // The answer if the sweep gives no entry.
    std::optional<v1::Decision> fallback;
  };

  // All of which must last until Finished.
  struct Parts {
    Store& store;
    SweepQueue& queue;
    WaitingRoom& room;
    Stats& stats;
  };

  Wait(const Parts& parts, Question question, SweepQueue::Priority priority,
       uint64_t caller, std::vector<Item> items);

  // Queues the sweeps. `listener` may be finished before this returns.
  void Start(Listener& listener);

  // After Start, answers what is left with a miss. A client's sweeps become
  // background work, so that its next run finds them; Tune's are dropped.
  void GiveUp();

 private:
  struct Pending {
    SweepQueue::TicketId ticket = 0;
    bool begun = false;
    std::optional<v1::Decision> fallback;
  };

  void OnBegin(int index);
  void OnEnd(int index, const v1::Key& key, const SweepEnd& end);
  void Fail(int index, const v1::Decision& failure)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Settle(int index, v1::Decision decision)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Parts parts_;
  const Question question_;
  const SweepQueue::Priority priority_;
  const uint64_t caller_;

  absl::Mutex mutex_;
  std::vector<Item> unsubmitted_ ABSL_GUARDED_BY(mutex_);
  std::map<int, Pending> pending_ ABSL_GUARDED_BY(mutex_);
  Listener* listener_ ABSL_GUARDED_BY(mutex_) = nullptr;
  bool in_room_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tunerd
