#include "server/sweeps/queue.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "conv/decision.h"
#include "conv/key.h"

namespace tunerd {
namespace {

constexpr int kWaitingSweepsPerTune = 4;
// A tune with more budget than this is too long for a client to wait out.
constexpr absl::Duration kLongBudget = absl::Seconds(10);
// A long tune gives way to waiting clients for as long as its budget, and at
// least for this, a client's usual wait. Then it runs to its end, because each
// interruption makes it start over.
constexpr absl::Duration kMinGiveWayTime = absl::Minutes(1);

bool IsLongTune(const SweepQueue::Ticket& ticket) {
  return ticket.priority == SweepQueue::kTune &&
         ticket.request.budget > kLongBudget;
}

}  // namespace

SweepQueue::SweepQueue(int capacity, std::function<void()> interrupt,
                       const Clock& clock)
    : capacity_(capacity), interrupt_(std::move(interrupt)), clock_(clock) {}

bool SweepQueue::HasRoom(const Ticket& ticket) const {
  // Background work outlives its callers, so it could otherwise pile up until
  // waiting clients found no room.
  const int usable =
      ticket.priority == kBackground ? (capacity_ + 1) / 2 : capacity_;
  const auto& shares = shares_[ticket.priority];
  const auto share = shares.find(ticket.caller.user);
  return WithinFairShare(share == shares.end() ? 0 : share->second.tickets,
                         usable - std::ssize(slots_));
}

bool SweepQueue::AnyoneWaits() const {
  return !lanes_[kWaiting].empty() || !lanes_[kTune].empty();
}

SweepQueue::TicketId SweepQueue::Insert(Slots::iterator slot, Ticket ticket) {
  std::optional<TicketId>& background = slot->second.background;
  if (ticket.priority == kBackground && background) {
    // The merged ticket serves both callers, so it keeps the stricter request.
    if (!ticket.request.unless_nearest_fits) {
      tickets_.at(*background).ticket.request.unless_nearest_fits.reset();
    }
    return *background;
  }
  const TicketId id = ++serial_;
  if (ticket.priority == kBackground) background = id;
  Lane& lane = lanes_[ticket.priority][ticket.caller];
  if (lane.tickets.empty()) lane.turn = id;
  lane.tickets.insert(id);
  Share& share = shares_[ticket.priority][ticket.caller.user];
  if (share.tickets++ == 0) share.turn = id;
  slot->second.tickets.insert(id);
  tickets_.emplace(id, Held{std::move(ticket), slot});
  changed_.Signal();
  return id;
}

SweepQueue::Ticket SweepQueue::Remove(TicketId id) {
  auto [ticket, slot] = std::move(tickets_.extract(id).mapped());
  auto& lanes = lanes_[ticket.priority];
  lanes[ticket.caller].tickets.erase(id);
  if (lanes[ticket.caller].tickets.empty()) lanes.erase(ticket.caller);
  auto& shares = shares_[ticket.priority];
  if (--shares[ticket.caller.user].tickets == 0) {
    shares.erase(ticket.caller.user);
  }
  if (lanes_[kTune].empty()) {
    ahead_of_tune_ = 0;
    put_off_at_.reset();
  }
  slot->second.tickets.erase(id);
  if (slot->second.background == id) slot->second.background.reset();
  if (slot->second.tickets.empty() && !(running_ && running_->slot == slot)) {
    slots_.erase(slot);
  }
  changed_.Signal();
  return std::move(ticket);
}

std::variant<SweepQueue::TicketId, v1::Decision> SweepQueue::Submit(
    const v1::Key& key, Ticket ticket) {
  std::string text = FullKey(key);
  absl::MutexLock lock(&mutex_);
  if (refusal_) return *refusal_;
  auto slot = slots_.find(text);
  if (slot == slots_.end()) {
    if (!HasRoom(ticket)) {
      return MissDecision(
          v1::MISS_REASON_OVERLOADED,
          absl::StrCat("this user's share of the queue is full (--max-queue ",
                       capacity_, "); ask again later"));
    }
    slot = slots_.emplace(std::move(text), Slot{.key = key}).first;
  }
  const TicketId id = Insert(slot, std::move(ticket));
  InterruptIfUnwanted(/*gpu_shared=*/false);
  return id;
}

void SweepQueue::Cancel(TicketId id) {
  absl::MutexLock lock(&mutex_);
  if (!tickets_.contains(id)) return;
  Remove(id);
  InterruptIfUnwanted(/*gpu_shared=*/false);
}

void SweepQueue::Demote(TicketId id) {
  absl::MutexLock lock(&mutex_);
  if (!tickets_.contains(id)) return;
  const auto& [ticket, slot] = tickets_.at(id);
  Ticket left{.request = ticket.request, .caller = ticket.caller};
  if ((running_ && running_->slot == slot) || HasRoom(left)) {
    Insert(slot, std::move(left));
  }
  Remove(id);
  InterruptIfUnwanted(/*gpu_shared=*/false);
}

void SweepQueue::Refuse(const v1::Decision& miss) {
  std::vector<Ticket> ended;
  {
    absl::MutexLock lock(&mutex_);
    refusal_ = miss;
    refusal_unseen_ = true;
    while (!tickets_.empty()) ended.push_back(Remove(tickets_.begin()->first));
    InterruptIfUnwanted(/*gpu_shared=*/false);
    changed_.Signal();
  }
  const SweepOutcome end = miss;
  for (const Ticket& ticket : ended) {
    if (ticket.on_end) ticket.on_end(v1::Key(), end);
  }
}

void SweepQueue::Reopen() {
  absl::MutexLock lock(&mutex_);
  refusal_.reset();
}

bool SweepQueue::refusing() const {
  absl::MutexLock lock(&mutex_);
  return refusal_.has_value();
}

bool SweepQueue::IsSweeping(TicketId id) const {
  absl::MutexLock lock(&mutex_);
  return running_ && running_->begun &&
         running_->slot->second.tickets.contains(id) && Serves(id);
}

int SweepQueue::depth() const {
  absl::MutexLock lock(&mutex_);
  return static_cast<int>(slots_.size());
}

bool SweepQueue::GivesWay(const Ticket& ticket) {
  if (!IsLongTune(ticket) || lanes_[kWaiting].empty()) return false;
  const absl::Time now = clock_.Now();
  if (!put_off_at_) put_off_at_ = now;
  return now < *put_off_at_ + std::max(kMinGiveWayTime, ticket.request.budget);
}

std::optional<SweepQueue::TicketId> SweepQueue::Choose(absl::Time now,
                                                       absl::Time& wake) {
  std::array order = {kWaiting, kTune, kBackground};
  if (ahead_of_tune_ >= kWaitingSweepsPerTune) std::swap(order[0], order[1]);
  for (const Priority priority : order) {
    if (priority == kBackground && AnyoneWaits()) break;
    if (priority == kBackground && background_from_ > now) {
      wake = std::min(wake, background_from_);
      break;
    }
    std::optional<TicketId> chosen;
    std::pair<uint64_t, uint64_t> earliest = {UINT64_MAX, UINT64_MAX};
    for (const auto& [caller, lane] : lanes_[priority]) {
      const std::pair turn = {shares_[priority].at(caller.user).turn,
                              lane.turn};
      if (turn > earliest) continue;
      for (const TicketId id : lane.tickets) {
        const auto& [ticket, slot] = tickets_.at(id);
        if (GivesWay(ticket)) continue;
        const absl::Time ready = slot->second.not_before;
        if (ready <= now) {
          chosen = id;
          earliest = turn;
          break;
        }
        wake = std::min(wake, ready);
      }
    }
    if (chosen) return chosen;
  }
  return std::nullopt;
}

std::optional<SweepQueue::Job> SweepQueue::Next(absl::Duration timeout) {
  absl::MutexLock lock(&mutex_);
  const absl::Time deadline = clock_.Now() + timeout;
  while (!std::exchange(refusal_unseen_, false)) {
    const absl::Time now = clock_.Now();
    absl::Time wake = deadline;
    if (const std::optional<TicketId> id = Choose(now, wake)) {
      const auto& [ticket, slot] = tickets_.at(*id);
      running_ = Running{*id, ticket, slot};
      return Job{slot->second.key, ticket.request,
                 ticket.priority == kBackground};
    }
    if (now >= deadline || timeout <= absl::ZeroDuration()) break;
    changed_.WaitWithTimeout(&mutex_, wake - now);
  }
  return std::nullopt;
}

bool SweepQueue::Serves(TicketId id) const {
  return running_->ticket.request.Covers(tickets_.at(id).ticket.request);
}

void SweepQueue::InterruptIfUnwanted(bool gpu_shared) {
  if (!running_) return;
  if (GivesWay(running_->ticket)) return interrupt_();
  const Slot& slot = running_->slot->second;
  bool wanted = false;
  for (const TicketId id : slot.tickets) {
    if (!Serves(id)) continue;
    if (id != slot.background) return;
    wanted = true;
  }
  const bool gives_way =
      running_->ticket.priority == kBackground && (gpu_shared || AnyoneWaits());
  if (!wanted || gives_way) interrupt_();
}

void SweepQueue::Begin() {
  std::vector<std::function<void()>> calls;
  {
    absl::MutexLock lock(&mutex_);
    running_->begun = true;
    for (const TicketId id : running_->slot->second.tickets) {
      auto& on_begin = tickets_.at(id).ticket.on_begin;
      if (on_begin && Serves(id)) calls.push_back(std::exchange(on_begin, {}));
    }
  }
  for (const auto& call : calls) call();
}

void SweepQueue::Yield() {
  absl::MutexLock lock(&mutex_);
  InterruptIfUnwanted(/*gpu_shared=*/true);
}

bool SweepQueue::OthersWait() const {
  absl::MutexLock lock(&mutex_);
  for (const Priority priority : {kWaiting, kTune}) {
    for (const auto& [caller, lane] : lanes_[priority]) {
      for (const TicketId id : lane.tickets) {
        if (tickets_.at(id).slot != running_->slot || !Serves(id)) return true;
      }
    }
  }
  return false;
}

void SweepQueue::EndTurn() {
  auto& lanes = lanes_[running_->ticket.priority];
  if (const auto lane = lanes.find(running_->ticket.caller);
      lane != lanes.end()) {
    lane->second.turn = ++serial_;
  }
  auto& shares = shares_[running_->ticket.priority];
  if (const auto share = shares.find(running_->ticket.caller.user);
      share != shares.end()) {
    share->second.turn = ++serial_;
  }
  if (running_->slot->second.tickets.empty()) slots_.erase(running_->slot);
  running_.reset();
}

void SweepQueue::Finish(const SweepOutcome& end) {
  const auto* state = std::get_if<KeyState>(&end);
  std::vector<Ticket> ended;
  v1::Key key;
  {
    absl::MutexLock lock(&mutex_);
    key = running_->slot->second.key;
    if (running_->ticket.priority == kTune) {
      ahead_of_tune_ = 0;
    } else if (!lanes_[kTune].empty()) {
      ahead_of_tune_ = std::min(ahead_of_tune_ + 1, kWaitingSweepsPerTune);
    }
    if (IsLongTune(running_->ticket)) put_off_at_.reset();
    for (const TicketId id : std::set(running_->slot->second.tickets)) {
      // The entry may be the very one that a later ticket wants replaced. A
      // nearest size suits only the ticket for which it was checked.
      const bool stale =
          id != running_->id && state != nullptr &&
          (!state->entry ||
           tickets_.at(id).ticket.request.Replaces(*state->entry));
      if (Serves(id) && !stale) ended.push_back(Remove(id));
    }
    EndTurn();
  }
  for (const Ticket& ticket : ended) {
    if (ticket.on_end) ticket.on_end(key, end);
  }
}

void SweepQueue::Defer(absl::Duration delay) {
  absl::MutexLock lock(&mutex_);
  running_->slot->second.not_before = clock_.Now() + delay;
  EndTurn();
}

void SweepQueue::DeferBackground(absl::Duration delay) {
  absl::MutexLock lock(&mutex_);
  background_from_ = clock_.Now() + delay;
  EndTurn();
}

}  // namespace tunerd
