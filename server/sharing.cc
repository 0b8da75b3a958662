#include "server/sharing.h"

#include <utility>

#include "conv/key.h"
#include "conv/merit.h"
#include "conv/names.h"
#include "server/log.h"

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

}  // namespace

Sharing::Lease::Lease(Tier& tier, v1::Key key)
    : tier_(&tier), key_(std::move(key)) {
  renewal_.emplace(kLeaseTtl / 3,
                   [this] { tier_->Lease(key_, kLeaseTtl).IgnoreError(); });
}

Sharing::Lease::~Lease() {
  renewal_.reset();
  if (tier_ != nullptr) tier_->Release(key_).IgnoreError();  // Else it expires.
}

Sharing::Sharing(std::unique_ptr<Tier> tier, Store& store)
    : tier_(std::move(tier)), store_(store) {
  if (tier_ != nullptr) thread_ = std::thread([this] { RunErrands(); });
}

Sharing::~Sharing() {
  {
    const absl::MutexLock lock(&mutex_);
    stopping_ = true;
  }
  if (thread_.joinable()) thread_.join();
}

void Sharing::Keep(Tier::Shared shared, Lookup& lookup) {
  const absl::Status stored = store_.Put(shared.entry, std::move(shared.plans));
  if (!stored.ok()) LogError(absl::StrCat("not stored: ", stored.message()));
  lookup.entry = std::move(shared.entry);
  lookup.not_stored = !stored.ok();
}

void Sharing::Pull(const v1::Key& key, Lookup& lookup) {
  if (tier_ == nullptr) return;
  std::optional<Tier::Shared> shared = tier_->Fetch(key).value_or(std::nullopt);
  if (shared &&
      (!lookup.entry || BetterMeasured(shared->entry, *lookup.entry))) {
    ++adopted_;
    Keep(*std::move(shared), lookup);
  }
}

std::unique_ptr<Sharing::Lease> Sharing::TryLease(const v1::Key& key) {
  if (tier_ == nullptr) return std::make_unique<Lease>();
  const absl::StatusOr<bool> granted = tier_->Lease(key, kLeaseTtl);
  if (!granted.ok()) return std::make_unique<Lease>();
  return *granted ? std::make_unique<Lease>(*tier_, key) : nullptr;
}

void Sharing::Commit(SweepResult result,
                     const std::optional<v1::Entry>& incumbent,
                     Lookup& lookup) {
  Tier::Shared ours = {std::move(result.entry), std::move(result.plans)};
  if (tier_ == nullptr) return Keep(std::move(ours), lookup);

  // Only an owner's `tune --again` repeats a sweep at the same effort, and it
  // would be in vain if the first always stayed.
  const Tier::Tie tie = incumbent && !BetterMeasured(ours.entry, *incumbent)
                            ? Tier::Tie::kNewcomer
                            : Tier::Tie::kFirstPublished;
  const v1::Key key = ours.entry.key();
  const absl::StatusOr<Tier::Shared> winner = tier_->Offer(ours, tie);
  if (!winner.ok()) {
    LogWarning(absl::StrCat("not published: ", Describe(key.problem()), ": ",
                            winner.status().message()));
  } else if (!IsSameEntry(winner->entry, ours.entry)) {
    ++adopted_;
  }
  Keep(winner.value_or(std::move(ours)), lookup);
  if (IsFaultOfTier(winner.status())) ReconcileLater(key, tie);
}

void Sharing::ReconcileLater(const v1::Key& key, Tier::Tie tie) {
  if (tier_ == nullptr) return;
  std::string name = FullKey(key);
  const absl::MutexLock lock(&mutex_);
  if (errands_.size() >= kMaxErrands) return;
  Errand& errand =
      errands_.try_emplace(std::move(name), Errand{key, tie}).first->second;
  if (tie == Tier::Tie::kNewcomer) errand.tie = tie;
}

bool Sharing::HasWork() const { return stopping_ || !errands_.empty(); }

void Sharing::RunErrands() {
  while (true) {
    Errand errand = {};
    {
      const absl::MutexLock lock(&mutex_,
                                 absl::Condition(this, &Sharing::HasWork));
      if (stopping_) return;
      errand = std::move(errands_.extract(errands_.begin()).mapped());
    }
    if (Reconcile(errand)) continue;
    ReconcileLater(errand.key, errand.tie);
    const absl::MutexLock lock(&mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(&stopping_), kErrandRetry);
  }
}

bool Sharing::Reconcile(const Errand& errand) {
  const absl::StatusOr<Lookup> lookup = store_.FindToSweep(errand.key);
  const absl::StatusOr<std::vector<v1::Plan>> plans = store_.Plans(errand.key);
  if (!lookup.ok() || !plans.ok()) return true;

  std::optional<Tier::Shared> theirs;
  if (!lookup->entry) {
    // After a fault, the next miss asks again.
    theirs = tier_->Fetch(errand.key).value_or(std::nullopt);
  } else {
    auto winner = tier_->Offer({*lookup->entry, *plans}, errand.tie);
    if (!winner.ok()) return !IsFaultOfTier(winner.status());
    if (!IsSameEntry(winner->entry, *lookup->entry))
      theirs = *std::move(winner);
  }
  // A sweep may have stored a better one meanwhile, which Adopt leaves.
  if (theirs && store_.cache().Adopt(theirs->entry, theirs->plans).ok()) {
    ++adopted_;
  }
  return true;
}

}  // namespace tunerd
