#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "base/clock.h"
#include "server/storage/store.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// The sweep that somebody wants of a key.
struct Demand {
  std::string cudnn_dir;
  v1::Effort effort = v1::EFFORT_QUICK;
  absl::Duration budget;  // Zero unless deep.
  // When the entry that is to be replaced was measured.
  std::optional<absl::Time> stale;
  // That entry was short of memory, and will do unless more is free now.
  bool if_more_memory = false;
  // For `tune --again`: no entry measured before this will do, wherever it is.
  std::optional<absl::Time> since;

  // Whether `entry` is one that is to be replaced.
  bool Outdates(const v1::Entry& entry) const;
  // Whether `entry` makes the sweep needless.
  bool MetBy(const v1::Entry& entry) const;
};

// What a sweep came to: an entry, or the miss or error to answer with.
using SweepEnd = std::variant<Lookup, v1::Decision>;

// Whether a caller that holds `held` of a resource, of which `free` is left,
// may take one more. Alone it gets half, and the next to come gets half of the
// rest.
inline bool WithinFairShare(int64_t held, int64_t free) { return held < free; }

// The sweeps to be done, one at a time. Each request holds a ticket, and one
// sweep settles all the tickets of its key that ask for no more. Within a
// priority, callers take turns, and tune gets one after every few waiting
// sweeps. Thread-safe.
class SweepQueue {
 public:
  enum Priority { kWaiting, kTune, kBackground };
  using TicketId = uint64_t;

  struct Ticket {
    Demand demand;
    Priority priority = kBackground;
    uint64_t caller = 0;
    // Either may be empty. They run without the queue's lock, so one may still
    // come just after the ticket was withdrawn.
    std::function<void()> on_begin;
    std::function<void(const v1::Key&, const SweepEnd&)> on_end;
  };

  struct Job {
    v1::Key key;
    Demand demand;
    bool background = false;
  };

  // `interrupt` must make the running job end soon. It is called under the
  // queue's lock, and so never between jobs.
  SweepQueue(int capacity, std::function<void()> interrupt,
             const Clock& clock = Clock::Steady());

  // Gives the ticket's id, or the miss that refuses it.
  std::variant<TicketId, v1::Decision> Submit(const v1::Key& key,
                                              Ticket ticket);

  // Withdraws a ticket, if it is still there.
  void Cancel(TicketId id);
  // The same, but leaves the sweep as background work if there is room. One
  // that is running goes on.
  void Demote(TicketId id);

  // Ends every ticket with `miss`, and refuses new ones with it until Reopen.
  void Refuse(const v1::Decision& miss);
  void Reopen();
  bool refusing() const;

  // Whether the sweep that a ticket asks for is under way.
  bool IsSweeping(TicketId id) const;

  // Keys that wait or run.
  int depth() const;

  // The rest is for the one thread that sweeps.

  // Makes the next job the running one. Empty after `timeout`, or at once if
  // there has been a Refuse since the last call.
  std::optional<Job> Next(absl::Duration timeout);

  // Tells the running job's tickets that its sweep begins.
  void Begin();
  // Interrupts the running job if it is background work that nobody waits for.
  void Yield();
  // Whether a client waits for anything but the running job.
  bool OthersWait() const;

  // Each of these ends the running job's turn.
  void Finish(const SweepEnd& end);
  // Leaves its tickets queued, and its key alone for `delay`.
  void Defer(absl::Duration delay);
  // Leaves its tickets queued, and all background work alone for `delay`.
  void DeferBackground(absl::Duration delay);

 private:
  struct Slot {
    v1::Key key;
    std::set<TicketId> tickets;
    std::optional<TicketId> background;  // At most one of `tickets` is.
    absl::Time not_before = absl::InfinitePast();
  };
  using Slots = std::map<std::string, Slot>;

  struct Held {
    Ticket ticket;
    Slots::iterator slot;
  };

  // One caller's tickets of one priority, oldest first.
  struct Lane {
    std::set<TicketId> tickets;
    uint64_t turn = 0;  // The lane with the lowest goes next.
  };

  struct Running {
    TicketId id;
    Ticket ticket;  // A copy, since the ticket may be withdrawn.
    Slots::iterator slot;
    bool begun = false;
  };

  bool HasRoom(const Ticket& ticket) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool AnyoneWaits() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  TicketId Insert(Slots::iterator slot, Ticket ticket)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Ticket Remove(TicketId id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Lowers `wake` to when a deferred ticket becomes ready.
  std::optional<TicketId> Choose(absl::Time now, absl::Time& wake)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether `ticket` is a long tune that has to leave the GPU to waiting
  // clients now. Its patience runs from the first yes.
  bool GivesWay(const Ticket& ticket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether the running sweep is all that ticket `id` of its key asks for.
  bool Serves(TicketId id) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  void InterruptIfUnwanted(bool gpu_shared)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndTurn() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int capacity_;
  const std::function<void()> interrupt_;
  const Clock& clock_;

  mutable absl::Mutex mutex_;
  absl::CondVar changed_;
  Slots slots_ ABSL_GUARDED_BY(mutex_);
  std::map<TicketId, Held> tickets_ ABSL_GUARDED_BY(mutex_);
  // By priority, then caller. No lane is empty.
  std::array<std::map<uint64_t, Lane>, 3> lanes_ ABSL_GUARDED_BY(mutex_);
  std::optional<Running> running_ ABSL_GUARDED_BY(mutex_);
  uint64_t serial_ ABSL_GUARDED_BY(mutex_) = 0;  // Of tickets and of turns.
  // Waiting clients' sweeps that have gone before a queued tune.
  int ahead_of_tune_ ABSL_GUARDED_BY(mutex_) = 0;
  // When long tunes first gave way, since the last of them ended.
  std::optional<absl::Time> put_off_at_ ABSL_GUARDED_BY(mutex_);
  absl::Time background_from_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  std::optional<v1::Decision> refusal_ ABSL_GUARDED_BY(mutex_);
  bool refusal_unseen_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tunerd
