#include "server/storage/storage.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "conv/merit.h"
#include "conv/names.h"
#include "server/common/log.h"
#include "server/storage/denials.h"

namespace tunerd {

using remote::Tier;

Storage::Storage(std::unique_ptr<Cache> cache, std::unique_ptr<Tier> tier)
    : local_(std::move(cache)),
      remote_(tier == nullptr
                  ? nullptr
                  : std::make_unique<RemoteSync>(std::move(tier), local_)) {}

KeyState Storage::Commit(v1::Entry entry, std::vector<v1::Plan> plans,
                         const KeyState& before) {
  const v1::Key key = entry.key();
  Tier::Shared ours = {std::move(entry), std::move(plans)};
  // Pins and denials may have changed during the sweep.
  KeyState state = local_.Find(key).value_or(before);
  const bool under_denial = DenialsCover(key, before.denials);
  const Origin origin =
      under_denial ? Origin::kSweepUnderDenial : Origin::kSweep;
  if (remote_ == nullptr) {
    StoreLocally(std::move(ours), origin, state);
    return state;
  }

  // A sweep that is no better measured than the entry before it was asked for
  // by `tune --again`. It must win a tie, or that command would change nothing.
  const Tier::Tie tie =
      before.entry && !BetterMeasured(ours.entry, *before.entry)
          ? Tier::Tie::kNewcomer
          : Tier::Tie::kFirstPublished;
  auto theirs =
      remote_->Exchange(ours, state.denials, /*withheld=*/under_denial, tie);
  if (theirs.ok() && *theirs) {
    StoreLocally(**std::move(theirs), Origin::kTier, state);
    return state;
  }
  StoreLocally(std::move(ours), origin, state);
  if (!theirs.ok()) {
    LogWarning(absl::StrCat("not published: ", Describe(key.problem()), ": ",
                            theirs.status().message()));
    if (RemoteSync::IsRetryable(theirs.status())) remote_->SyncLater(key, tie);
  }
  return state;
}

void Storage::StoreLocally(Tier::Shared result, Origin origin,
                           KeyState& state) {
  const absl::Status stored = local_.Put(result.entry, std::move(result.plans),
                                         origin == Origin::kSweepUnderDenial);
  if (!stored.ok()) LogError(absl::StrCat("not stored: ", stored.message()));
  state.entry = std::move(result.entry);
  state.damage = absl::OkStatus();
  state.nearest.reset();
  state.not_stored = !stored.ok();
  state.from_tier = origin == Origin::kTier;
  if (state.from_tier) remote_->CountAdoption();
}

void Storage::CountHit(const v1::Key& key, const v1::Decision& answer) {
  if (!answer.has_tuned_problem()) return local_.CountHit(key);
  v1::Key tuned = key;
  *tuned.mutable_problem() = answer.tuned_problem();
  local_.CountHit(tuned);
}

void Storage::SyncLater(const v1::Key& key, bool or_nearest) {
  if (remote_ != nullptr)
    remote_->SyncLater(key, Tier::Tie::kFirstPublished, or_nearest);
}

void Storage::FetchShared(const v1::Key& key, KeyState& state) {
  if (remote_ == nullptr) return;
  if (std::optional<Tier::Shared> better = remote_->FetchBetter(key, state)) {
    StoreLocally(*std::move(better), Origin::kTier, state);
  }
}

void Storage::FetchSharedNearest(const v1::Key& key, KeyState& state) {
  if (remote_ == nullptr) return;
  remote_->FetchNearest(key);
  state = local_.Find(key, /*or_nearest=*/true).value_or(state);
}

std::unique_ptr<RemoteSync::Lease> Storage::TryLease(const v1::Key& key) {
  return remote_ != nullptr ? remote_->TryLease(key)
                            : std::make_unique<RemoteSync::Lease>();
}

absl::StatusOr<v1::ClearResponse> Storage::Clear(
    const v1::ClearRequest& request) {
  v1::ClearResponse response;
  if (remote_ != nullptr) response.set_remote(remote_->tier().url());
  // The tier goes first, or an entry cleared here could come back from it.
  if (request.shared()) {
    if (remote_ == nullptr) {
      return absl::FailedPreconditionError(
          "shared: the daemon was started without a shared tier");
    }
    ASSIGN_OR_RETURN(const uint64_t shared, remote_->tier().Clear(request));
    response.set_shared_entries(shared);
  }
  ASSIGN_OR_RETURN(const uint64_t entries, local_.Clear(request));
  response.set_entries(entries);
  response.set_db_path(cache().path());
  return response;
}

std::vector<std::string> Storage::Warnings() const {
  std::vector<std::string> warnings = local_.Warnings();
  if (remote_ != nullptr) {
    for (std::string& warning : remote_->tier().Warnings()) {
      warnings.push_back(std::move(warning));
    }
  }
  return warnings;
}

}  // namespace tunerd
