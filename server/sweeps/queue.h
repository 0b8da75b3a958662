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
#include "conv/key_state.h"
#include "server/common/fair_share.h"
#include "server/sweeps/needs_sweep.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// How a sweep ended: with an entry, or with the miss or error to answer. The
// state lacks an entry if the nearest size answered the running ticket.
using SweepOutcome = std::variant<KeyState, v1::Decision>;

// The sweeps to be done, one at a time. Each request holds a ticket. A sweep
// ends every ticket of its key whose request it covers. Waiting jobs go first,
// but tune gets a turn after every few of their sweeps. Within a priority,
// users take turns, and so do the callers of each user. Thread-safe.
class SweepQueue {
 public:
  enum Priority { kWaiting, kTune, kBackground };
  using TicketId = uint64_t;

  struct Ticket {
    SweepRequest request;
    Priority priority = kBackground;
    Requester caller;
    // Either may be empty. They run without the queue's lock, so one may still
    // come just after the ticket was withdrawn.
    std::function<void()> on_begin;
    std::function<void(const v1::Key&, const SweepOutcome&)> on_end;
  };

  struct Job {
    v1::Key key;
    SweepRequest request;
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
  void Finish(const SweepOutcome& end);
  // Keeps its tickets queued, and skips its key for `delay`.
  void Defer(absl::Duration delay);
  // Keeps its tickets queued, and skips all background work for `delay`.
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

  // One user's lanes of one priority.
  struct Share {
    int tickets = 0;
    uint64_t turn = 0;  // Goes before the turns of the lanes.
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
  // clients now. The time limit on giving way starts when this first returns
  // true.
  bool GivesWay(const Ticket& ticket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether the running sweep covers the request of ticket `id`, which has the
  // same key.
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
  std::array<std::map<Requester, Lane>, 3> lanes_ ABSL_GUARDED_BY(mutex_);
  std::array<std::map<uid_t, Share>, 3> shares_ ABSL_GUARDED_BY(mutex_);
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
