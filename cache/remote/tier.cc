#include "cache/remote/tier.h"

#include <random>
#include <sstream>

#include "absl/container/flat_hash_set.h"
#include "absl/numeric/int128.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "cache/remote/url.h"
#include "conv/export.h"
#include "conv/key.h"
#include "conv/merit.h"

namespace tunerd::remote {
namespace {

// Each lost race means that another machine has published.
constexpr int kMaxRaces = 4;

// The key's 128-bit FNV-1a hash. Tiers store these: it must never change.
std::string SharedName(const v1::Key& key) {
  absl::uint128 hash =
      absl::MakeUint128(0x6c62272e07bb0142, 0x62b821756295c58d);
  for (const unsigned char byte : FullKey(key)) {
    hash = (hash ^ byte) * absl::MakeUint128(0x1000000, 0x13b);
  }
  return absl::StrFormat("%032x", hash);
}

bool IsSharedName(const std::string& name) {
  return name.size() == 32 &&
         name.find_first_not_of("0123456789abcdef") == std::string::npos;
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

std::optional<Tier::Shared> Tier::Admit(
    const v1::Key& key, const std::optional<std::string>& bytes) {
  if (!bytes) return std::nullopt;
  const std::string name = SharedName(key);
  absl::StatusOr<Shared> shared = DecodeShared(name, *bytes);
  if (shared.ok() && FullKey(shared->entry.key()) != FullKey(key)) {
    shared = absl::InvalidArgumentError(name + ": is for another key");
  }
  if (shared.ok()) return *std::move(shared);
  const absl::MutexLock lock(&mutex_);
  ++rejections_;
  last_rejection_ = shared.status();
  return std::nullopt;
}

absl::StatusOr<std::optional<Tier::Shared>> Tier::Fetch(const v1::Key& key) {
  ASSIGN_OR_RETURN(const auto bytes,
                   breaker_.Call(&Backend::Get, SharedName(key)));
  return Admit(key, bytes);
}

bool Tier::Stays(const v1::Entry& published, const v1::Entry& newcomer,
                 Tie tie) {
  return tie == Tie::kNewcomer ? BetterMeasured(published, newcomer)
                               : !BetterMeasured(newcomer, published);
}

absl::StatusOr<Tier::Shared> Tier::Offer(const Shared& ours, Tie tie) {
  const std::string name = SharedName(ours.entry.key());
  for (int race = 0; race < kMaxRaces; ++race) {
    ASSIGN_OR_RETURN(const auto bytes, breaker_.Call(&Backend::Get, name));
    std::optional<Shared> theirs = Admit(ours.entry.key(), bytes);
    if (theirs && Stays(theirs->entry, ours.entry, tie)) {
      return *std::move(theirs);
    }
    if (!IsShareable(ours.entry)) return ours;
    ASSIGN_OR_RETURN(const std::string value, EncodeShared(ours));
    ASSIGN_OR_RETURN(const bool won,
                     breaker_.Call(&Backend::Swap, name, bytes, value));
    if (won) return ours;
  }
  return absl::AbortedError(name + " keeps changing");
}

absl::StatusOr<bool> Tier::Lease(const v1::Key& key, absl::Duration ttl) {
  return breaker_.Call(&Backend::Lease, SharedName(key), owner_, ttl);
}

absl::Status Tier::Release(const v1::Key& key) {
  return breaker_.Call(&Backend::Release, SharedName(key), owner_);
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
    if (!IsSharedName(name)) return false;  // Somebody else's file.
    if (condition.values.empty()) return true;
    ASSIGN_OR_RETURN(const auto bytes, breaker_.Call(&Backend::Get, name));
    const absl::StatusOr<Shared> shared =
        DecodeShared(name, bytes.value_or(""));
    if (!shared.ok()) return false;
    return Matches(scratch, condition, shared->entry);
  };
  absl::flat_hash_set<std::string> cleared;
  Backend::Names page;
  do {
    ASSIGN_OR_RETURN(page, breaker_.Call(&Backend::List, page.next));
    for (const std::string& name : page.names) {
      ASSIGN_OR_RETURN(const bool selected, selects(name));
      if (!selected) continue;
      if (!dry_run) RETURN_IF_ERROR(breaker_.Call(&Backend::Remove, name));
      cleared.insert(name);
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
        Printable(health.last_failure.message()), ")",
        health.paused ? "; it is skipped for now" : ""));
  }
  const absl::MutexLock lock(&mutex_);
  if (rejections_ > 0) {
    warnings.push_back(absl::StrCat("bad entries read from the shared tier ",
                                    url_, ": ", rejections_, " (",
                                    last_rejection_.message(), ")"));
  }
  return warnings;
}

}  // namespace tunerd::remote
