#include "server/sweeps/pending_call.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace tunerd {

PendingCall::PendingCall(const Parts& parts, DecideOptions options,
                         SweepQueue::Priority priority, Requester caller,
                         std::vector<Item> items)
    : parts_(parts),
      options_(std::move(options)),
      priority_(priority),
      caller_(caller),
      unsubmitted_(std::move(items)) {}

void PendingCall::Start(Listener& listener) {
  const std::shared_ptr<PendingCall> self = shared_from_this();
  absl::MutexLock lock(&mutex_);
  listener_ = &listener;
  std::vector<Item> items = std::exchange(unsubmitted_, {});
  for (Item& item : items) {
    pending_[item.index].fallback = std::move(item.sweep.fallback);
  }
  admitted_ = parts_.waiting_calls.Take(caller_.user);
  for (Item& item : items) {
    const int index = item.index;
    if (!admitted_) {
      Fail(index,
           MissDecision(
               v1::MISS_REASON_OVERLOADED,
               absl::StrCat("too many calls are waiting (--max-waiting-calls ",
                            parts_.waiting_calls.capacity(),
                            "); ask again later")));
      continue;
    }
    const auto submitted = parts_.queue.Submit(
        item.key,
        {.request = std::move(item.sweep.request),
         .priority = priority_,
         .caller = caller_,
         .on_begin = [self, index] { self->OnBegin(index); },
         .on_end =
             [self, index](const v1::Key& key, const SweepOutcome& end) {
               self->OnEnd(index, key, end);
             }});
    if (const auto* miss = std::get_if<v1::Decision>(&submitted)) {
      Fail(index, *miss);
    } else {
      pending_[index].ticket = std::get<SweepQueue::TicketId>(submitted);
    }
  }
}

void PendingCall::GiveUp() {
  // The listener may own the last reference, and ends with Finished.
  const std::shared_ptr<PendingCall> self = shared_from_this();
  absl::MutexLock lock(&mutex_);
  // In reverse order, or the sweeper would start on each next ticket just
  // before it is withdrawn.
  // NOLINTNEXTLINE(modernize-loop-convert): Clang 16 lacks GCC's views.
  for (auto next = pending_.rbegin(); next != pending_.rend(); ++next) {
    Pending& pending = next->second;
    pending.begun = pending.begun || parts_.queue.IsSweeping(pending.ticket);
    if (priority_ == SweepQueue::kWaiting) {
      parts_.queue.Demote(pending.ticket);
    } else {
      parts_.queue.Cancel(pending.ticket);
    }
  }
  while (!pending_.empty()) {
    const auto& [index, pending] = *pending_.begin();
    Fail(index,
         MissDecision(
             v1::MISS_REASON_WAIT_EXPIRED,
             pending.begun
                 ? "the sweep had not ended when the wait did"
                 : "the sweep had not begun when the wait ended: other sweeps "
                   "were ahead of it, or another daemon had the case"));
  }
}

void PendingCall::OnBegin(int index) {
  absl::MutexLock lock(&mutex_);
  if (!pending_.contains(index)) return;
  pending_[index].begun = true;
  listener_->Begun(index);
}

void PendingCall::OnEnd(int index, const v1::Key& key,
                        const SweepOutcome& end) {
  absl::MutexLock lock(&mutex_);
  if (!pending_.contains(index)) return;
  const auto* state = std::get_if<KeyState>(&end);
  if (state == nullptr) return Fail(index, std::get<v1::Decision>(end));
  v1::Decision decision =
      DecideFrom(key, *state, options_, v1::OUTCOME_SWEPT).value();
  AttachPlans([&] { return parts_.storage.Plans(key); }, options_, decision);
  if (priority_ == SweepQueue::kWaiting) parts_.storage.CountHit(key, decision);
  Settle(index, std::move(decision));
}

void PendingCall::Fail(int index, const v1::Decision& failure) {
  Settle(index, pending_[index].fallback.value_or(failure));
}

void PendingCall::Settle(int index, v1::Decision decision) {
  pending_.erase(index);
  parts_.stats.Count(decision);
  if (pending_.empty() && admitted_) {
    parts_.waiting_calls.GiveBack(caller_.user);
  }
  listener_->Decided(index, std::move(decision));
  if (pending_.empty()) listener_->Finished();
}

}  // namespace tunerd
