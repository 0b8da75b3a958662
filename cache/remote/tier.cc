#include "cache/remote/tier.h"

#include <algorithm>
#include <random>
#include <sstream>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/hash.h"
#include "base/text.h"
#include "cache/remote/url.h"
#include "conv/export.h"
#include "conv/key.h"
#include "conv/merit.h"
#include "conv/nearest.h"

namespace tunerd::remote {
namespace {

using Access = CircuitBreaker::Access;

// Each lost race means that another machine has published.
constexpr int kMaxRaces = 4;

// Ends the name of a layer's SizeList.
constexpr char kSizesSuffix[] = ".sizes";

std::string HashText(const std::string& text) {
  return absl::StrFormat("%032x", StableHash(text));
}

std::string KeyHash(const v1::Key& key) { return HashText(FullKey(key)); }

// "HASH" for format 1, and "HASH.2" and so on for the later ones.
std::string EntryName(const v1::Key& key, int format = kExportFormat) {
  return format == 1 ? KeyHash(key) : absl::StrCat(KeyHash(key), ".", format);
}

// The hash in an entry's name, or empty if `name` is somebody else's file.
std::string HashIn(const std::string& name) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(name, absl::MaxSplits('.', 1));
  const auto& [hash, format] = parts;
  const bool ours =
      hash.size() == 32 &&
      hash.find_first_not_of("0123456789abcdef") == std::string::npos &&
      std::ranges::all_of(format, absl::ascii_isdigit);
  return ours ? hash : "";
}

bool IsSizeListName(absl::string_view name) {
  return absl::ConsumeSuffix(&name, kSizesSuffix) &&
         !HashIn(std::string(name)).empty();
}

std::string NewLeaseOwner() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x", random(), random(), random());
}

bool IsShareable(const v1::Entry& entry) {
  return !entry.ranking().empty() &&
         entry.provisional() == v1::PROVISIONAL_UNSPECIFIED;
}

absl::StatusOr<std::string> EncodeShared(const Tier::Shared& shared) {
  std::string bytes;
  for (const v1::ExportLine& line :
       {ExportHeader(), ExportOf(shared.entry, shared.plans), ExportEnd()}) {
    RETURN_IF_ERROR(CheckExportLine(line));
    ASSIGN_OR_RETURN(const std::string text, FormatExportLine(line));
    bytes += text;
  }
  return bytes;
}

absl::StatusOr<Tier::Shared> DecodeShared(const std::string& name,
                                          const std::string& bytes) {
  std::istringstream text(bytes);
  Tier::Shared shared;
  int lines = 0;
  RETURN_IF_ERROR(ReadExport(text, name, [&](const v1::ExportLine& line) {
    if (++lines == 2) {
      shared = {line.entry(), {line.plans().begin(), line.plans().end()}};
    }
    return absl::OkStatus();
  }));
  if (lines == 3 && IsShareable(shared.entry)) return shared;
  return absl::InvalidArgumentError(
      name + ": must hold one entry, with a kernel and not provisional");
}

const char* PauseText(const CircuitBreaker::Health& health) {
  if (health.paused) return "; it is skipped for now";
  return health.writes_paused ? "; it is only read for now" : "";
}

}  // namespace

Tier::Tier(const Options& options, std::unique_ptr<Backend> backend)
    : url_(options.url),
      owner_(NewLeaseOwner()),
      breaker_(std::move(backend), options.timeout, *options.clock) {}

absl::StatusOr<std::unique_ptr<Tier>> Tier::Open(const Options& options) {
  auto backend =
      BackendFor(options.url, options.password_file, options.timeout);
  RETURN_IF_ERROR(Annotate(backend.status(), "--remote or TUNERD_REMOTE"));
  return std::unique_ptr<Tier>(new Tier(options, *std::move(backend)));
}

void Tier::CountUnreadable(const std::string& bytes, const absl::Status& why) {
  const bool too_new = IsNewerExport(bytes);
  const absl::MutexLock lock(&mutex_);
  if (too_new) {
    ++too_new_;
  } else {
    ++rejections_;
    last_rejection_ = why;
  }
}

absl::StatusOr<Tier::Published> Tier::Read(const v1::Key& key) {
  Published published;
  std::optional<Shared>& best = published.best;
  for (int format = kExportFormat; format >= 1; --format) {
    const std::string name = EntryName(key, format);
    ASSIGN_OR_RETURN(auto bytes,
                     breaker_.Call(Access::kRead, &Backend::Get, name));
    if (!bytes) continue;
    absl::StatusOr<Shared> shared = DecodeShared(name, *bytes);
    if (shared.ok() && FullKey(shared->entry.key()) != FullKey(key)) {
      shared = absl::InvalidArgumentError(name + ": is for another key");
    }
    if (!shared.ok()) {
      // A bad entry under an old name is never replaced, so it counts only
      // until a good one stands under a newer name.
      if (!best) CountUnreadable(*bytes, shared.status());
    } else if (!best || BetterMeasured(shared->entry, best->entry)) {
      best = *std::move(shared);
    }
    if (format == kExportFormat) published.bytes = std::move(bytes);
  }
  return published;
}

absl::StatusOr<std::optional<Tier::Shared>> Tier::Fetch(const v1::Key& key) {
  ASSIGN_OR_RETURN(Published published, Read(key));
  return std::move(published.best);
}

bool Tier::Stays(const v1::Entry& published, const v1::Entry& newcomer,
                 Tie tie) {
  return tie == Tie::kNewcomer ? BetterMeasured(published, newcomer)
                               : !BetterMeasured(newcomer, published);
}

absl::StatusOr<Tier::Shared> Tier::Offer(const Shared& ours, Tie tie) {
  const std::string name = EntryName(ours.entry.key());
  for (int race = 0; race < kMaxRaces; ++race) {
    ASSIGN_OR_RETURN(Published published, Read(ours.entry.key()));
    auto& [bytes, theirs] = published;
    if (theirs && Stays(theirs->entry, ours.entry, tie)) {
      return *std::move(theirs);
    }
    if (!IsShareable(ours.entry) || (bytes && IsNewerExport(*bytes)))
      return ours;
    ASSIGN_OR_RETURN(const std::string value, EncodeShared(ours));
    ASSIGN_OR_RETURN(
        const bool won,
        breaker_.Call(Access::kWrite, &Backend::Swap, name, bytes, value));
    if (won) return ours;
  }
  return absl::AbortedError(name + " keeps changing");
}

absl::StatusOr<SizeList> Tier::FetchSizes(const v1::Key& key) {
  const std::optional<std::string> layer = LayerKey(key);
  if (!layer) return SizeList();
  ASSIGN_OR_RETURN(const auto bytes,
                   breaker_.Call(Access::kRead, &Backend::Get,
                                 HashText(*layer) + kSizesSuffix));
  return SizeList::Parse(bytes.value_or(""), key);
}

absl::Status Tier::ListSize(const v1::Entry& entry) {
  const std::optional<std::string> layer = LayerKey(entry.key());
  if (!layer || !IsShareable(entry)) return absl::OkStatus();
  const std::string name = HashText(*layer) + kSizesSuffix;
  for (int race = 0; race < kMaxRaces; ++race) {
    ASSIGN_OR_RETURN(const auto bytes,
                     breaker_.Call(Access::kRead, &Backend::Get, name));
    SizeList list = SizeList::Parse(bytes.value_or(""), entry.key());
    if (!list.Add(entry)) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::string value, list.Format());
    ASSIGN_OR_RETURN(
        const bool won,
        breaker_.Call(Access::kWrite, &Backend::Swap, name, bytes, value));
    if (won) return absl::OkStatus();
  }
  return absl::AbortedError(name + " keeps changing");
}

absl::StatusOr<bool> Tier::Lease(const v1::Key& key, absl::Duration ttl) {
  return breaker_.Call(Access::kWrite, &Backend::Lease, KeyHash(key), owner_,
                       ttl);
}

absl::Status Tier::Release(const v1::Key& key) {
  return breaker_.Call(Access::kRemove, &Backend::Release, KeyHash(key),
                       owner_);
}

absl::StatusOr<uint64_t> Tier::Clear(const v1::ClearRequest& request) {
  ASSIGN_OR_RETURN(const Condition condition,
                   ToCondition(request, Clock::Wall().Now()));
  absl::StatusOr<uint64_t> count = Remove(condition, request.dry_run());
  if (count.ok()) return count;
  // Avoids Unavailable, from which a client would conclude that the daemon is
  // gone.
  return absl::AbortedError(absl::StrCat("cannot clear the shared tier ", url_,
                                         ": ",
                                         Printable(count.status().message())));
}

absl::StatusOr<uint64_t> Tier::Remove(const Condition& condition,
                                      bool dry_run) {
  ASSIGN_OR_RETURN(sql::Connection scratch,
                   sql::Connection::Open("", sql::Connection::Mode::kMemory));
  const auto selects = [&](const std::string& name) -> absl::StatusOr<bool> {
    if (HashIn(name).empty()) return false;
    if (condition.values.empty()) return true;
    ASSIGN_OR_RETURN(const auto bytes,
                     breaker_.Call(Access::kRead, &Backend::Get, name));
    const absl::StatusOr<Shared> shared =
        DecodeShared(name, bytes.value_or(""));
    if (!shared.ok()) return false;
    return Matches(scratch, condition, shared->entry);
  };
  absl::flat_hash_set<std::string> cleared;
  Backend::Names page;
  do {
    ASSIGN_OR_RETURN(page,
                     breaker_.Call(Access::kRead, &Backend::List, page.next));
    for (const std::string& name : page.names) {
      if (IsSizeListName(name) && condition.values.empty() && !dry_run) {
        RETURN_IF_ERROR(breaker_.Call(Access::kRemove, &Backend::Remove, name));
      }
      ASSIGN_OR_RETURN(const bool selected, selects(name));
      if (!selected) continue;
      if (!dry_run)
        RETURN_IF_ERROR(breaker_.Call(Access::kRemove, &Backend::Remove, name));
      cleared.insert(HashIn(name));
    }
  } while (!page.next.empty());
  return cleared.size();
}

uint64_t Tier::failures() const { return breaker_.health().failures; }

uint64_t Tier::rejections() const {
  const absl::MutexLock lock(&mutex_);
  return rejections_;
}

std::vector<std::string> Tier::Warnings() const {
  std::vector<std::string> warnings;
  if (const CircuitBreaker::Health health = breaker_.health();
      health.failures > 0) {
    warnings.push_back(absl::StrCat(
        "failures of the shared tier ", url_, ": ", health.failures, " (",
        Printable(health.last_failure.message()), ")", PauseText(health)));
  }
  const absl::MutexLock lock(&mutex_);
  if (rejections_ > 0) {
    warnings.push_back(absl::StrCat("bad entries read from the shared tier ",
                                    url_, ": ", rejections_, " (",
                                    last_rejection_.message(), ")"));
  }
  if (too_new_ > 0) {
    warnings.push_back(absl::StrCat(
        "entries of a newer format read from the shared tier ", url_, ": ",
        too_new_, " (they are left alone; upgrade tunerd to use them)"));
  }
  return warnings;
}

}  // namespace tunerd::remote
