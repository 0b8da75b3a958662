#include "server/storage/remote_sync.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/status.h"
#include "conv/choice.h"
#include "conv/key.h"
#include "conv/merit.h"
#include "server/storage/denials.h"
#include "tuner/measure/trial.h"

namespace tunerd {
namespace {

using remote::Tier;

// If a machine dies, the others wait this long before they sweep its key.
constexpr absl::Duration kLeaseTtl = absl::Seconds(6);
constexpr absl::Duration kSyncRetry = absl::Seconds(1);
constexpr size_t kMaxSyncTasks = 4096;

bool IsSameEntry(const v1::Entry& a, const v1::Entry& b) {
  return a.SerializeAsString() == b.SerializeAsString();
}

using FailureList = google::protobuf::RepeatedPtrField<v1::Failure>;
using CandidateList = google::protobuf::RepeatedPtrField<v1::Candidate>;

// Copies the lasting ones of `ours` into a remote entry's `failures`, so that
// they are still known once our entry is replaced. False if that entry's
// `ranking` has one of those kernels.
bool InheritFailures(const FailureList& ours, const CandidateList& ranking,
                     FailureList& failures) {
  for (const v1::Failure& failure : ours) {
    if (!IsLasting(failure.cause())) continue;
    const std::string failed = ChoiceKey(failure.choice());
    const auto same = [&](const auto& other) {
      return ChoiceKey(other.choice()) == failed;
    };
    if (std::ranges::any_of(ranking, same)) return false;
    const auto known = std::find_if(failures.begin(), failures.end(), same);
    if (known == failures.end()) {
      *failures.Add() = failure;
    } else if (!IsLasting(known->cause())) {
      *known = failure;
    }
  }
  return true;
}

// Whether this machine can use `theirs` in place of `ours`, however well either
// was measured. An entry would only be swept again if its winner is denied, or
// if it is from before rewrites.
bool Accept(v1::Entry& theirs, const v1::Entry& ours,
            absl::Span<const v1::Denial> denials) {
  return !DeniesAWinner(theirs, denials) &&
         (theirs.rewrites_searched() || !ours.rewrites_searched()) &&
         InheritFailures(ours.failures(), theirs.ranking(),
                         *theirs.mutable_failures()) &&
         InheritFailures(ours.rewrite_failures(), theirs.rewrites(),
                         *theirs.mutable_rewrite_failures());
}

}  // namespace

RemoteSync::Lease::Lease(Tier& tier, v1::Key key)
    : tier_(&tier), key_(std::move(key)) {
  renewal_.emplace(kLeaseTtl / 3,
                   [this] { tier_->Lease(key_, kLeaseTtl).IgnoreError(); });
}

RemoteSync::Lease::~Lease() {
  renewal_.reset();
  if (tier_ != nullptr) tier_->Release(key_).IgnoreError();  // Else it expires.
}

RemoteSync::RemoteSync(std::unique_ptr<Tier> tier, LocalStorage& local)
    : tier_(std::move(tier)), local_(local) {
  thread_ = std::thread([this] { RunTasks(); });
}

RemoteSync::~RemoteSync() {
  {
    const absl::MutexLock lock(&mutex_);
    stopping_ = true;
  }
  thread_.join();
}

std::optional<Tier::Shared> RemoteSync::FetchBetter(const v1::Key& key,
                                                    const KeyState& state) {
  std::optional<Tier::Shared> shared = tier_->Fetch(key).value_or(std::nullopt);
  if (shared &&
      (!state.entry || (BetterMeasured(shared->entry, *state.entry) &&
                        Accept(shared->entry, *state.entry, state.denials)))) {
    return shared;
  }
  return std::nullopt;
}

bool RemoteSync::Adopt(const Tier::Shared& theirs,
                       const std::optional<v1::Entry>& replaced) {
  // If a sweep has stored another entry meanwhile, the cache keeps that one.
  const bool adopted = local_.cache()
                           .Adopt(theirs.entry, theirs.plans, replaced)
                           .value_or(false);
  if (adopted) ++adoptions_;
  return adopted;
}

bool RemoteSync::FetchIfAbsent(const v1::Key& key) {
  const absl::StatusOr<KeyState> state = local_.Find(key);
  if (!state.ok()) return false;
  if (state->entry) return true;
  const auto theirs = tier_->Fetch(key).value_or(std::nullopt);
  return theirs && Adopt(*theirs, std::nullopt);
}

void RemoteSync::FetchNearest(const v1::Key& key) {
  const remote::SizeList sizes =
      tier_->FetchSizes(key).value_or(remote::SizeList());
  const std::vector<v1::Key> near = sizes.Near(key);
  if (near.empty()) return;
  // Failures go first, so that they hold once the nearest size is stored.
  for (const v1::Key& failing : sizes.WithFailures()) FetchIfAbsent(failing);
  for (const v1::Key& size : near) {
    if (FetchIfAbsent(size)) return;
  }
}

std::unique_ptr<RemoteSync::Lease> RemoteSync::TryLease(const v1::Key& key) {
  const absl::StatusOr<bool> granted = tier_->Lease(key, kLeaseTtl);
  if (!granted.ok()) return std::make_unique<Lease>();
  return *granted ? std::make_unique<Lease>(*tier_, key) : nullptr;
}

absl::StatusOr<std::optional<Tier::Shared>> RemoteSync::Exchange(
    const Tier::Shared& ours, absl::Span<const v1::Denial> denials,
    bool withheld, Tier::Tie tie) {
  std::optional<Tier::Shared> theirs;
  if (withheld) {
    ASSIGN_OR_RETURN(theirs, tier_->Fetch(ours.entry.key()));
    if (theirs && !Tier::Stays(theirs->entry, ours.entry, tie)) theirs.reset();
  } else {
    ASSIGN_OR_RETURN(theirs, tier_->Offer(ours, tie));
    // If this fails, other machines sweep sizes that it could have answered.
    tier_->ListSize(theirs->entry).IgnoreError();
  }
  if (theirs && Accept(theirs->entry, ours.entry, denials) &&
      !IsSameEntry(theirs->entry, ours.entry)) {
    return theirs;
  }
  return std::nullopt;
}

bool RemoteSync::IsRetryable(const absl::Status& status) {
  return !status.ok() && !absl::IsInvalidArgument(status);
}

void RemoteSync::Enqueue(const SyncTask& task, SyncTasks& tasks) {
  if (tasks.size() >= kMaxSyncTasks) return;
  SyncTask& queued = tasks.try_emplace(FullKey(task.key), task).first->second;
  if (task.tie == Tier::Tie::kNewcomer) queued.tie = task.tie;
  if (task.or_nearest) queued.or_nearest = true;
}

void RemoteSync::SyncLater(const v1::Key& key, Tier::Tie tie, bool or_nearest) {
  const absl::MutexLock lock(&mutex_);
  Enqueue({key, tie, or_nearest}, tasks_);
}

bool RemoteSync::HasWork() const { return stopping_ || !tasks_.empty(); }

void RemoteSync::RunTasks() {
  absl::Duration pause = absl::ZeroDuration();
  std::string last;  // Keys take turns, so one that keeps failing starves none.
  while (true) {
    SyncTask task = {};
    {
      const absl::MutexLock lock(&mutex_);
      mutex_.AwaitWithTimeout(
          absl::Condition(this, &RemoteSync::HasWork),
          retries_.empty() ? absl::InfiniteDuration() : pause);
      if (stopping_) return;
      auto next = retries_.upper_bound(last);
      if (next == retries_.end()) next = retries_.begin();
      auto node = tasks_.empty() ? retries_.extract(next)
                                 : tasks_.extract(tasks_.begin());
      last = std::move(node.key());
      task = std::move(node.mapped());
    }
    const bool done = Sync(task);
    pause = done ? absl::ZeroDuration() : kSyncRetry;
    if (done) continue;
    const absl::MutexLock lock(&mutex_);
    Enqueue(task, retries_);
  }
}

bool RemoteSync::Sync(const SyncTask& task) {
  const absl::StatusOr<KeyState> state = local_.Find(task.key);
  const absl::StatusOr<std::vector<v1::Plan>> plans = local_.Plans(task.key);
  if (!state.ok() || !plans.ok()) return true;

  std::optional<Tier::Shared> theirs;
  if (!state->entry) {
    // After a fault, the next miss asks again.
    theirs = tier_->Fetch(task.key).value_or(std::nullopt);
    if (!theirs && task.or_nearest) FetchNearest(task.key);
  } else {
    // An imported entry has no record of its sweep's denials.
    const bool withheld = DenialsCover(task.key, state->denials) ||
                          local_.SweptUnderDenial(*state->entry);
    auto winner =
        Exchange({*state->entry, *plans}, state->denials, withheld, task.tie);
    if (!winner.ok()) return !IsRetryable(winner.status());
    theirs = *std::move(winner);
  }
  if (theirs) Adopt(*theirs, state->entry);
  return true;
}

}  // namespace tunerd
