#include "cache/cache.h"

#include "base/proto_time.h"
#include "cache/database.h"
#include "cache/tables/columns.h"
#include "cache/tables/entries.h"
#include "cache/tables/rules.h"
#include "cache/tables/savings.h"
#include "cache/tables/sizes.h"
#include "cache/tables/transfer.h"
#include "conv/savings.h"

namespace tunerd {

using sql::Connection;

class Cache::Impl {
 public:
  Impl(std::unique_ptr<Database> database, const Options& options)
      : database_(std::move(database)), options_(options) {}

  Database& database() { return *database_; }
  absl::Time Now() const { return options_.clock->Now(); }

  auto WarnOfDamage() {
    return [this](const absl::Status& why) { database_->Warn(why.message()); };
  }

  absl::StatusOr<KeyState> Find(Connection& db, const v1::Key& key) const {
    KeyState state;
    const auto note_damage = [&](const absl::Status& why) {
      state.damage = Annotate(why, database_->path());
    };
    ASSIGN_OR_RETURN(state.entry, entries::Find(db, key, note_damage));
    ASSIGN_OR_RETURN(state.pin, rules::FindPin(db, key));
    ASSIGN_OR_RETURN(state.denials, rules::FindDenials(db, key.problem()));
    return state;
  }

  // Gives each of the entries the same plans.
  absl::Status Put(absl::Span<const v1::Entry> all,
                   absl::Span<const v1::Plan> plans) {
    return database_->Write([&](Connection& db) {
      const absl::Time now = Now();
      absl::flat_hash_set<int64_t> fresh;
      for (const v1::Entry& entry : all) {
        ASSIGN_OR_RETURN(const int64_t id, entries::Put(db, entry, plans, now));
        fresh.insert(id);
        RETURN_IF_ERROR(db.Run("DELETE FROM claims WHERE " TUNERD_KEY_MATCHES,
                               KeyValues(entry.key())));
      }
      return Evict(db, fresh);
    });
  }

  absl::Status Evict(Connection& db,
                     const absl::flat_hash_set<int64_t>& fresh) const {
    return entries::Evict(db, options_.max_bytes, fresh);
  }

 private:
  const std::unique_ptr<Database> database_;
  const Options options_;
};

absl::StatusOr<std::unique_ptr<Cache>> Cache::Open(const std::string& path,
                                                   const Options& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database,
                   Database::Open(path, options, CacheMigrations()));
  std::unique_ptr<Cache> cache(
      new Cache(std::make_unique<Impl>(std::move(database), options)));
  // A failed write shows among the warnings, and costs only nearest answers.
  if (options.access == Access::kOwn) cache->IndexSizes().IgnoreError();
  return cache;
}

Cache::Cache(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Cache::~Cache() = default;

const std::string& Cache::path() const { return impl_->database().path(); }

std::vector<std::string> Cache::Warnings() const {
  return impl_->database().Warnings();
}

absl::StatusOr<KeyState> Cache::Find(const v1::Key& key) {
  return impl_->database().Read(
      [&](Connection& db) { return impl_->Find(db, key); });
}

absl::StatusOr<KeyState> Cache::FindOrNearest(const v1::Key& key) {
  return impl_->database().Read(
      [&](Connection& db) -> absl::StatusOr<KeyState> {
        ASSIGN_OR_RETURN(KeyState state, impl_->Find(db, key));
        if (state.entry || !state.damage.ok()) return state;
        ASSIGN_OR_RETURN(state.nearest,
                         entries::FindNearest(db, key, impl_->WarnOfDamage()));
        if (!state.nearest) return state;
        ASSIGN_OR_RETURN(state.nearest_is_only_size,
                         sizes::HasOneSize(db, *LayerKey(key)));
        return state;
      });
}

absl::Status Cache::IndexSizes() {
  // Few enough that the write lock is soon free again.
  constexpr int kEntriesPerCommit = 5000;
  Database& database = impl_->database();
  ASSIGN_OR_RETURN(const bool complete, database.Read(&sizes::IsComplete));
  ASSIGN_OR_RETURN(const uint64_t count, Count());
  if (complete || count == 0) return absl::OkStatus();
  return database.Write([&](Connection& db) {
    return entries::IndexSizes(db, kEntriesPerCommit, impl_->WarnOfDamage());
  });
}

absl::StatusOr<std::vector<v1::Key>> Cache::Relatives(const v1::Key& key) {
  return impl_->database().Read(
      [&](Connection& db) { return entries::Relatives(db, key); });
}

absl::StatusOr<std::vector<v1::Plan>> Cache::Plans(const v1::Key& key) {
  return impl_->database().Read(
      [&](Connection& db) { return entries::Plans(db, key); });
}

absl::Status Cache::Put(const v1::Entry& entry,
                        absl::Span<const v1::Plan> plans) {
  return impl_->Put({&entry, 1}, plans);
}

absl::Status Cache::PutAll(absl::Span<const v1::Entry> entries) {
  return impl_->Put(entries, {});
}

absl::StatusOr<bool> Cache::Adopt(const v1::Entry& entry,
                                  absl::Span<const v1::Plan> plans,
                                  const std::optional<v1::Entry>& replaced) {
  return impl_->database().Write([&](Connection& db) -> absl::StatusOr<bool> {
    ASSIGN_OR_RETURN(const auto rival, transfer::FindRival(db, entry.key()));
    if (rival && (!replaced || FromProto(rival->measured_at()) !=
                                   FromProto(replaced->measured_at()))) {
      return false;
    }
    ASSIGN_OR_RETURN(const int64_t id,
                     entries::Put(db, entry, plans, impl_->Now()));
    RETURN_IF_ERROR(impl_->Evict(db, {id}));
    return true;
  });
}

absl::Status Cache::Export(absl::Span<const v1::Filter> filters,
                           ExportVisitor visit) {
  Condition any = {"FALSE"};
  for (const v1::Filter& filter : filters) {
    ASSIGN_OR_RETURN(const Condition one, ToCondition(filter, impl_->Now()));
    absl::StrAppend(&any.sql, " OR ", one.sql);
    any.values.insert(any.values.end(), one.values.begin(), one.values.end());
  }
  any.sql = "(" + any.sql + ")";
  // The visitor's faults are not the file's, and its lines cannot be taken
  // back.
  absl::Status visited;
  bool begun = false;
  const auto relay = [&](const v1::ExportLine& line) {
    visited = visit(line);
    return visited.ok() ? visited : absl::CancelledError();
  };
  const absl::Status read = impl_->database().Read([&](Connection& db) {
    if (std::exchange(begun, true)) {
      return absl::AbortedError(
          "the file changed during the export; try again");
    }
    return transfer::Export(db, any, relay, impl_->WarnOfDamage());
  });
  return visited.ok() ? read : visited;
}

absl::StatusOr<v1::ImportResponse> Cache::Import(const Spool& spool) {
  ASSIGN_OR_RETURN(
      v1::ImportResponse response,
      impl_->database().Write(
          [&](Connection& db) -> absl::StatusOr<v1::ImportResponse> {
            absl::flat_hash_set<int64_t> fresh;
            ASSIGN_OR_RETURN(v1::ImportResponse counts,
                             transfer::Import(db, spool, impl_->Now(), fresh));
            RETURN_IF_ERROR(impl_->Evict(db, fresh));
            return counts;
          }));
  for (const std::string& warning : Warnings()) response.add_warnings(warning);
  return response;
}

absl::StatusOr<Cache::Page> Cache::List(const v1::Filter& filter,
                                        int64_t cursor, int limit) {
  if (cursor < 0) return absl::InvalidArgumentError("cursor: is negative");
  if (limit <= 0) return absl::InvalidArgumentError("limit: must be positive");
  ASSIGN_OR_RETURN(const Condition matches, ToCondition(filter, impl_->Now()));
  return impl_->database().Read([&](Connection& db) {
    return entries::List(db, matches, cursor, limit, impl_->WarnOfDamage());
  });
}

absl::StatusOr<uint64_t> Cache::Clear(const v1::ClearRequest& request) {
  ASSIGN_OR_RETURN(const Condition matches, ToCondition(request, impl_->Now()));
  const auto clear = [&](Connection& db) -> absl::StatusOr<uint64_t> {
    if (request.rules() && !request.dry_run()) {
      RETURN_IF_ERROR(rules::ClearPins(db, matches));
      if (request.all()) RETURN_IF_ERROR(rules::ClearDenials(db));
    }
    return entries::Clear(db, matches, request.dry_run());
  };
  Database& database = impl_->database();
  return request.dry_run() ? database.Read(clear) : database.Write(clear);
}

absl::StatusOr<uint64_t> Cache::Count() {
  return impl_->database().Read(&entries::Count);
}

absl::StatusOr<bool> Cache::Claim(const v1::Key& key, const std::string& owner,
                                  absl::Duration ttl) {
  return impl_->database().Write([&](Connection& db) -> absl::StatusOr<bool> {
    const absl::Time now = impl_->Now();
    RETURN_IF_ERROR(
        db.Run("DELETE FROM claims WHERE expires_at <= ? OR expires_at > ?",
               {UnixSeconds(now), UnixSeconds(now + 2 * ttl)}));
    RETURN_IF_ERROR(db.Run("INSERT INTO claims (" TUNERD_KEY_COLUMNS
                           ", owner, expires_at) VALUES (" TUNERD_KEY_PARAMETERS
                           ", ?7, ?8) ON CONFLICT DO UPDATE SET expires_at = ?8"
                           " WHERE owner = ?7",
                           KeyValues(key, {owner, UnixSeconds(now + ttl)})));
    return db.changes() > 0;
  });
}

absl::Status Cache::Release(const v1::Key& key, const std::string& owner) {
  return impl_->database().Write([&](Connection& db) {
    return db.Run("DELETE FROM claims WHERE " TUNERD_KEY_MATCHES
                  " AND owner = ?7",
                  KeyValues(key, {owner}));
  });
}

absl::Status Cache::AddUsage(absl::Span<const Usage> usage) {
  if (usage.empty()) return absl::OkStatus();
  return impl_->database().Write([&](Connection& db) {
    const absl::Time now = impl_->Now();
    for (const Usage& one : usage) {
      RETURN_IF_ERROR(entries::AddUsage(db, one, now));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<v1::Key>> Cache::Improvable(
    const v1::DeviceModel& device, absl::Span<const v1::CudnnVersion> cudnns,
    int limit) {
  return impl_->database().Read([&](Connection& db) {
    return entries::Improvable(db, device, cudnns, limit,
                               impl_->WarnOfDamage());
  });
}

absl::StatusOr<std::vector<v1::Pin>> Cache::Pins() {
  return impl_->database().Read(&rules::Pins);
}

absl::Status Cache::PutPin(const v1::Pin& pin) {
  return impl_->database().Write(
      [&](Connection& db) { return rules::PutPin(db, pin, impl_->Now()); });
}

absl::Status Cache::RemovePin(const v1::Key& key) {
  return impl_->database().Write(
      [&](Connection& db) { return rules::RemovePin(db, key); });
}

absl::StatusOr<std::vector<v1::Denial>> Cache::Denials() {
  return impl_->database().Read(&rules::Denials);
}

absl::Status Cache::PutDenial(const v1::Denial& denial) {
  return impl_->database().Write(
      [&](Connection& db) { return rules::PutDenial(db, denial); });
}

absl::Status Cache::RemoveDenial(const v1::Denial& denial) {
  return impl_->database().Write(
      [&](Connection& db) { return rules::RemoveDenial(db, denial); });
}

absl::Status Cache::AddSavings(uid_t user,
                               const v1::AddSavingsRequest& request) {
  RETURN_IF_ERROR(CheckSavings(request));
  return impl_->database().Write([&](Connection& db) {
    return savings::Add(db, user, request, impl_->Now());
  });
}

absl::StatusOr<v1::ListSavingsResponse> Cache::ListSavings(
    const v1::ListSavingsRequest& request) {
  RETURN_IF_ERROR(CheckSavings(request));
  return impl_->database().Read(
      [&](Connection& db) { return savings::List(db, request); });
}

absl::StatusOr<std::optional<std::string>> Cache::Fact(
    const std::string& name) {
  return impl_->database().Read(
      [&](Connection& db) -> absl::StatusOr<std::optional<std::string>> {
        sql::Rows rows =
            db.Query("SELECT value FROM facts WHERE name = ?", {name});
        if (rows.Next()) return std::string(rows.Bytes(0));
        RETURN_IF_ERROR(rows.status());
        return std::nullopt;
      });
}

absl::Status Cache::PutFact(const std::string& name, const std::string& bytes) {
  return impl_->database().Write([&](Connection& db) {
    return db.Run("REPLACE INTO facts (name, value) VALUES (?, ?)",
                  {name, sql::Blob{bytes}});
  });
}

absl::Status Cache::CheckIntegrity() {
  absl::Status pages;
  return impl_->database().Read([&](Connection& db) {
    // A second run is on the new file, and the verdict is on the old.
    if (!pages.ok()) return Annotate(pages, "set aside as corrupt");
    if (absl::Status checked = db.CheckPages(); !checked.ok()) {
      if (sql::IsCorruption(checked)) pages = checked;
      return checked;
    }
    RETURN_IF_ERROR(entries::CheckAll(db));
    RETURN_IF_ERROR(rules::Pins(db).status());
    return rules::Denials(db).status();
  });
}

}  // namespace tunerd
