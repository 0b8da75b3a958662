#include "server/storage/local_storage.h"

#include <utility>

#include "base/proto_time.h"
#include "base/status.h"
#include "cache/tables/columns.h"
#include "conv/key.h"
#include "conv/nearest.h"
#include "rewrite/carry_over.h"

namespace tunerd {
namespace {

// Counts of hits only set the order of eviction and deepening, so it is safe to
// lose some. They are dropped if they cannot be written, or if more keys than
// this are hit between two flushes.
constexpr size_t kMaxCountedKeys = 8192;
// Short transactions leave the write lock to sweeps that clients wait for.
constexpr size_t kCountsPerCommit = 512;

// Another daemon may have stored a later result meanwhile.
bool IsNewerThanStored(const v1::Entry& entry, const KeyState& stored) {
  return !stored.entry || FromProto(entry.measured_at()) >
                              FromProto(stored.entry->measured_at());
}

// Names the fact whose value is the time of the key's last sweep under a
// denial.
std::string UnderDenialFact(const v1::Entry& entry) {
  return "under a denial: " + FullKey(entry.key());
}

std::string MeasuredAtText(const v1::Entry& entry) {
  return absl::StrCat(absl::ToUnixNanos(FromProto(entry.measured_at())));
}

}  // namespace

std::shared_ptr<const LocalStorage::Unstored> LocalStorage::FindUnstored(
    const v1::Key& key) const {
  absl::ReaderMutexLock lock(&mutex_);
  if (unstored_.empty()) return nullptr;
  const std::string text = FullKey(key);
  for (const auto& unstored : unstored_) {
    if (unstored->key == text) return unstored;
  }
  return nullptr;
}

void LocalStorage::DropUnstored(const std::string& key) {
  std::erase_if(unstored_, [&](const auto& old) { return old->key == key; });
}

// A result that could not be written answers for no other size, but its
// failures count.
void LocalStorage::DropUnstoredFailures(v1::Entry& nearest) const {
  absl::ReaderMutexLock lock(&mutex_);
  for (const auto& unstored : unstored_) {
    const FailedKernels failed = FailuresOf(unstored->entry);
    if (!failed.empty() &&
        LayerKey(unstored->entry.key()) == LayerKey(nearest.key())) {
      DropWhatDoesNotCarry(failed, nearest);
    }
  }
}

absl::StatusOr<KeyState> LocalStorage::Find(const v1::Key& key,
                                            bool or_nearest) {
  // Memory is read before the cache. In the other order, a result that Flush is
  // moving from one to the other could be missed.
  const std::shared_ptr<const Unstored> unstored = FindUnstored(key);
  ASSIGN_OR_RETURN(KeyState state, or_nearest && unstored == nullptr
                                       ? cache_->FindOrNearest(key)
                                       : cache_->Find(key));
  if (unstored != nullptr && IsNewerThanStored(unstored->entry, state)) {
    state.entry = unstored->entry;
    state.damage = absl::OkStatus();
    state.not_stored = true;
  }
  if (state.nearest) {
    DropUnstoredFailures(*state.nearest);
    const int rewrites = state.nearest->rewrites_size();
    rewrite::KeepRewritesFor(key.problem(), *state.nearest);
    // Other sizes may get a rewrite that this one does not, so they should ask.
    state.nearest_is_only_size &= state.nearest->rewrites_size() == rewrites;
  }
  return state;
}

absl::StatusOr<std::vector<v1::Plan>> LocalStorage::Plans(const v1::Key& key) {
  if (const auto unstored = FindUnstored(key)) return unstored->plans;
  return cache_->Plans(key);
}

absl::Status LocalStorage::Commit(const Unstored& result) {
  if (result.under_denial) {
    RETURN_IF_ERROR(cache_->PutFact(UnderDenialFact(result.entry),
                                    MeasuredAtText(result.entry)));
  }
  return cache_->Put(result.entry, result.plans);
}

absl::Status LocalStorage::Put(const v1::Entry& entry,
                               std::vector<v1::Plan> plans, bool under_denial) {
  const auto result = std::make_shared<Unstored>(
      Unstored{FullKey(entry.key()), entry, std::move(plans), under_denial});
  result->why = Commit(*result);
  absl::MutexLock lock(&mutex_);
  DropUnstored(result->key);
  if (!result->why.ok()) {
    if (unstored_.size() == kMaxUnstored) unstored_.pop_front();
    unstored_.push_back(result);
  }
  return result->why;
}

bool LocalStorage::SweptUnderDenial(const v1::Entry& entry) {
  const auto unstored = FindUnstored(entry.key());
  if (unstored != nullptr && unstored->under_denial) return true;
  const auto fact = cache_->Fact(UnderDenialFact(entry));
  return !fact.ok() || *fact == MeasuredAtText(entry);
}

absl::StatusOr<uint64_t> LocalStorage::Clear(const v1::ClearRequest& request) {
  ASSIGN_OR_RETURN(const Condition condition,
                   ToCondition(request, Clock::Wall().Now()));
  ASSIGN_OR_RETURN(sql::Connection scratch,
                   sql::Connection::Open("", sql::Connection::Mode::kMemory));
  absl::MutexLock retry_lock(&retry_mutex_);
  absl::StatusOr<uint64_t> cleared = cache_->Clear(request);
  if (!cleared.ok() || request.dry_run()) return cleared;
  absl::MutexLock lock(&mutex_);
  std::erase_if(unstored_, [&](const auto& result) {
    return Matches(scratch, condition, result->entry).value_or(true);
  });
  return cleared;
}

void LocalStorage::CountHit(const v1::Key& key) {
  std::string bytes = key.SerializeAsString();
  absl::MutexLock lock(&mutex_);
  if (hits_.size() < kMaxCountedKeys || hits_.contains(bytes)) {
    ++hits_[std::move(bytes)];
  }
}

void LocalStorage::Flush() {
  while (StoreOldest()) {
  }
  FlushHits();
  cache_->IndexSizes().IgnoreError();  // The next Flush tries again.
}

bool LocalStorage::StoreOldest() {
  absl::MutexLock retry_lock(&retry_mutex_);
  std::shared_ptr<const Unstored> oldest;
  {
    absl::MutexLock lock(&mutex_);
    if (unstored_.empty()) return false;
    oldest = unstored_.front();
  }
  const absl::StatusOr<KeyState> found = cache_->Find(oldest->entry.key());
  if (!found.ok() && !absl::IsDataLoss(found.status())) return false;
  if (IsNewerThanStored(oldest->entry, found.value_or(KeyState())) &&
      !Commit(*oldest).ok()) {
    return false;
  }
  absl::MutexLock lock(&mutex_);
  std::erase(unstored_, oldest);
  return true;
}

void LocalStorage::FlushHits() {
  absl::flat_hash_map<std::string, uint64_t> hits;
  {
    absl::MutexLock lock(&mutex_);
    hits.swap(hits_);
  }
  std::vector<Cache::Usage> batch;
  size_t left = hits.size();
  for (const auto& [bytes, count] : hits) {
    batch.push_back({.hits = count});
    if (!batch.back().key.ParseFromString(bytes)) batch.pop_back();
    if (--left > 0 && batch.size() < kCountsPerCommit) continue;
    if (!cache_->AddUsage(batch).ok()) return;
    batch.clear();
  }
}

std::vector<std::string> LocalStorage::Warnings() const {
  std::vector<std::string> warnings = cache_->Warnings();
  absl::ReaderMutexLock lock(&mutex_);
  if (!unstored_.empty()) {
    warnings.push_back(absl::StrCat(
        "results that are not stored, and end with the daemon: ",
        unstored_.size(), " (", unstored_.back()->why.message(), ")"));
  }
  return warnings;
}

}  // namespace tunerd
