#include "server/storage/remote_sync.h"

#include <algorithm>
#include <utility>

#include "conv/key.h"
#include "conv/merit.h"
#include "conv/names.h"
#include "server/common/log.h"
#include "server/storage/denials.h"
#include "tuner/measure/trial.h"

namespace tunerd {
namespace {

using remote::Tier;

// How long a machine that has died keeps the others from its key.
constexpr absl::Duration kLeaseTtl = absl::Seconds(6);
constexpr absl::Duration kErrandRetry = absl::Seconds(1);
constexpr size_t kMaxErrands = 4096;

bool IsSameEntry(const v1::Entry& a, const v1::Entry& b) {
  return a.SerializeAsString() == b.SerializeAsString();
}

// Otherwise the fault is the entry's, and would come again.
bool IsFaultOfTier(const absl::Status& status) {
  return !status.ok() && !absl::IsInvalidArgument(status);
}

// False if `theirs` ranks a kernel that `ours` records as a lasting failure.
// Otherwise gives it those failures, so that they outlive `ours`.
bool Inherit(v1::Entry& theirs, const v1::Entry& ours) {
  for (const v1::Failure& failure : ours.failures()) {
    if (!IsLasting(failure.cause())) continue;
    const std::string failed = ChoiceKey(failure.choice());
    const auto same = [&](const auto& other) {
      return ChoiceKey(other.choice()) == failed;
    };
    if (std::ranges::any_of(theirs.ranking(), same)) return false;
    auto& failures = *theirs.mutable_failures();
    const auto known = std::find_if(failures.begin(), failures.end(), same);
    if (known == failures.end()) {
      *failures.Add() = failure;
    } else if (!IsLasting(known->cause())) {
      *known = failure;
    }
  }
  return true;
}

// Whether `theirs` may replace `ours`, merit aside. One whose winner is denied
// would only be swept again.
bool Accept(v1::Entry& theirs, const v1::Entry& ours,
            absl::Span<const v1::Denial> denials) {
  return !DeniesAWinner(theirs, denials) && Inherit(theirs, ours);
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

RemoteSync::RemoteSync(std::unique_ptr<Tier> tier, Store& store)
    : tier_(std::move(tier)), store_(store) {
  if (tier_ != nullptr) thread_ = std::thread([this] { RunErrands(); });
}

RemoteSync::~RemoteSync() {
  {
    const absl::MutexLock lock(&mutex_);
    stopping_ = true;
  }
  if (thread_.joinable()) thread_.join();
}

void RemoteSync::Keep(Tier::Shared shared, Origin origin, Lookup& lookup) {
  const absl::Status stored = store_.Put(shared.entry, std::move(shared.plans),
                                         origin == Origin::kSweepUnderDenial);
  if (!stored.ok()) LogError(absl::StrCat("not stored: ", stored.message()));
  lookup.entry = std::move(shared.entry);
  lookup.not_stored = !stored.ok();
  lookup.from_tier = origin == Origin::kTier;
  if (lookup.from_tier) ++adopted_;
}

void RemoteSync::Pull(const v1::Key& key, Lookup& lookup) {
  if (tier_ == nullptr) return;
  std::optional<Tier::Shared> shared = tier_->Fetch(key).value_or(std::nullopt);
  if (shared && (!lookup.entry ||
                 (BetterMeasured(shared->entry, *lookup.entry) &&
                  Accept(shared->entry, *lookup.entry, lookup.denials)))) {
    Keep(*std::move(shared), Origin::kTier, lookup);
  }
}

std::unique_ptr<RemoteSync::Lease> RemoteSync::TryLease(const v1::Key& key) {
  if (tier_ == nullptr) return std::make_unique<Lease>();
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
  }
  if (theirs && Accept(theirs->entry, ours.entry, denials) &&
      !IsSameEntry(theirs->entry, ours.entry)) {
    return theirs;
  }
  return std::nullopt;
}

void RemoteSync::Commit(SweepResult result, const Knowledge& before,
                        Lookup& lookup) {
  Tier::Shared ours = {std::move(result.entry), std::move(result.plans)};
  const v1::Key key = ours.entry.key();
  const bool under_denial = DenialsCover(key, before.denials);
  const Origin origin =
      under_denial ? Origin::kSweepUnderDenial : Origin::kSweep;
  if (tier_ == nullptr) return Keep(std::move(ours), origin, lookup);

  // Only an owner's `tune --again` repeats a sweep at the same effort, and it
  // would be in vain if the first always stayed.
  const Tier::Tie tie =
      before.entry && !BetterMeasured(ours.entry, *before.entry)
          ? Tier::Tie::kNewcomer
          : Tier::Tie::kFirstPublished;
  auto theirs = Exchange(ours, lookup.denials, under_denial, tie);
  if (!theirs.ok()) {
    LogWarning(absl::StrCat("not published: ", Describe(key.problem()), ": ",
                            theirs.status().message()));
  } else if (*theirs) {
    return Keep(**std::move(theirs), Origin::kTier, lookup);
  }
  Keep(std::move(ours), origin, lookup);
  if (IsFaultOfTier(theirs.status())) ReconcileLater(key, tie);
}

void RemoteSync::ReconcileLater(const v1::Key& key, Tier::Tie tie) {
  if (tier_ == nullptr) return;
  std::string name = FullKey(key);
  const absl::MutexLock lock(&mutex_);
  if (errands_.size() >= kMaxErrands) return;
  Errand& errand =
      errands_.try_emplace(std::move(name), Errand{key, tie}).first->second;
  if (tie == Tier::Tie::kNewcomer) errand.tie = tie;
}

bool RemoteSync::HasWork() const { return stopping_ || !errands_.empty(); }

void RemoteSync::RunErrands() {
  while (true) {
    Errand errand = {};
    {
      const absl::MutexLock lock(&mutex_,
                                 absl::Condition(this, &RemoteSync::HasWork));
      if (stopping_) return;
      errand = std::move(errands_.extract(errands_.begin()).mapped());
    }
    if (Reconcile(errand)) continue;
    ReconcileLater(errand.key, errand.tie);
    const absl::MutexLock lock(&mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(&stopping_), kErrandRetry);
  }
}

bool RemoteSync::Reconcile(const Errand& errand) {
  const absl::StatusOr<Lookup> lookup = store_.FindToSweep(errand.key);
  const absl::StatusOr<std::vector<v1::Plan>> plans = store_.Plans(errand.key);
  if (!lookup.ok() || !plans.ok()) return true;

  std::optional<Tier::Shared> theirs;
  if (!lookup->entry) {
    // After a fault, the next miss asks again.
    theirs = tier_->Fetch(errand.key).value_or(std::nullopt);
  } else {
    // An imported entry has no record of its sweep's denials.
    const bool withheld = DenialsCover(errand.key, lookup->denials) ||
                          store_.SweptUnderDenial(*lookup->entry);
    auto winner = Exchange({*lookup->entry, *plans}, lookup->denials, withheld,
                           errand.tie);
    if (!winner.ok()) return !IsFaultOfTier(winner.status());
    theirs = *std::move(winner);
  }
  // A sweep may have stored another meanwhile, which Adopt leaves.
  if (theirs && store_.cache()
                    .Adopt(theirs->entry, theirs->plans, lookup->entry)
                    .value_or(false)) {
    ++adopted_;
  }
  return true;
}

}  // namespace tunerd
