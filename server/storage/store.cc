#include "server/storage/store.h"

#include <utility>

#include "base/proto_time.h"
#include "base/status.h"
#include "cache/tables/columns.h"
#include "conv/key.h"

namespace tunerd {
namespace {

// Counts only order eviction and deepening, so some may be dropped: those of
// further keys between two flushes, and those that cannot be written.
constexpr size_t kMaxCountedKeys = 8192;
// Short transactions leave the write lock to sweeps that clients wait for.
constexpr size_t kCountsPerCommit = 512;

// Another daemon may have stored a later result meanwhile.
bool IsNewerThanStored(const v1::Entry& entry, const Cache::Found& stored) {
  return !stored.entry || FromProto(entry.measured_at()) >
                              FromProto(stored.entry->measured_at());
}

// The fact that holds when the key was last swept under a denial.
std::string UnderDenialFact(const v1::Entry& entry) {
  return "under a denial: " + FullKey(entry.key());
}

std::string MeasuredAtText(const v1::Entry& entry) {
  return absl::StrCat(absl::ToUnixNanos(FromProto(entry.measured_at())));
}

}  // namespace

std::shared_ptr<const Store::Unstored> Store::FindUnstored(
    const v1::Key& key) const {
  absl::ReaderMutexLock lock(&mutex_);
  if (unstored_.empty()) return nullptr;
  const std::string text = FullKey(key);
  for (const auto& unstored : unstored_) {
    if (unstored->key == text) return unstored;
  }
  return nullptr;
}

void Store::DropUnstored(const std::string& key) {
  std::erase_if(unstored_, [&](const auto& old) { return old->key == key; });
}

absl::StatusOr<Lookup> Store::Find(const v1::Key& key) {
  // In this order, a result that Flush is moving is seen in one place or both.
  const std::shared_ptr<const Unstored> unstored = FindUnstored(key);
  ASSIGN_OR_RETURN(Cache::Found found, cache_->Find(key));
  Lookup lookup{std::move(found)};
  if (unstored != nullptr && IsNewerThanStored(unstored->entry, lookup)) {
    lookup.entry = unstored->entry;
    lookup.not_stored = true;
  }
  return lookup;
}

absl::StatusOr<Lookup> Store::FindToSweep(const v1::Key& key) {
  absl::StatusOr<Lookup> lookup = Find(key);
  if (!absl::IsDataLoss(lookup.status())) return lookup;
  Lookup absent;
  ASSIGN_OR_RETURN(absent.denials, cache_->Denials());
  return absent;
}

absl::StatusOr<std::vector<v1::Plan>> Store::Plans(const v1::Key& key) {
  if (const auto unstored = FindUnstored(key)) return unstored->plans;
  return cache_->Plans(key);
}

absl::Status Store::Commit(const Unstored& result) {
  if (result.under_denial) {
    RETURN_IF_ERROR(cache_->PutFact(UnderDenialFact(result.entry),
                                    MeasuredAtText(result.entry)));
  }
  return cache_->Put(result.entry, result.plans);
}

absl::Status Store::Put(const v1::Entry& entry, std::vector<v1::Plan> plans,
                        bool under_denial) {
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

bool Store::SweptUnderDenial(const v1::Entry& entry) {
  const auto unstored = FindUnstored(entry.key());
  if (unstored != nullptr && unstored->under_denial) return true;
  const auto fact = cache_->Fact(UnderDenialFact(entry));
  return !fact.ok() || *fact == MeasuredAtText(entry);
}

absl::StatusOr<uint64_t> Store::Clear(const v1::ClearRequest& request) {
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

void Store::CountHit(const v1::Key& key) {
  std::string bytes = key.SerializeAsString();
  absl::MutexLock lock(&mutex_);
  if (hits_.size() < kMaxCountedKeys || hits_.contains(bytes)) {
    ++hits_[std::move(bytes)];
  }
}

void Store::Flush() {
  while (StoreOldest()) {
  }
  FlushHits();
}

bool Store::StoreOldest() {
  absl::MutexLock retry_lock(&retry_mutex_);
  std::shared_ptr<const Unstored> oldest;
  {
    absl::MutexLock lock(&mutex_);
    if (unstored_.empty()) return false;
    oldest = unstored_.front();
  }
  const absl::StatusOr<Cache::Found> found = cache_->Find(oldest->entry.key());
  if (!found.ok() && !absl::IsDataLoss(found.status())) return false;
  if (IsNewerThanStored(oldest->entry, found.value_or(Cache::Found())) &&
      !Commit(*oldest).ok()) {
    return false;
  }
  absl::MutexLock lock(&mutex_);
  std::erase(unstored_, oldest);
  return true;
}

void Store::FlushHits() {
  absl::flat_hash_map<std::string, uint64_t> hits;
  {
    absl::MutexLock lock(&mutex_);
    hits.swap(hits_);
  }
  std::vector<Cache::Usage> batch;
  size_t left = hits.size();
  for (const auto& [bytes, count] : hits) {
    batch.push_back({.hits = count});
    batch.back().key.ParseFromString(bytes);
    if (--left > 0 && batch.size() < kCountsPerCommit) continue;
    if (!cache_->AddUsage(batch).ok()) return;
    batch.clear();
  }
}

std::vector<std::string> Store::Warnings() const {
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
