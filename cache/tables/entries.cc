#include "cache/tables/entries.h"

#include <algorithm>
#include <limits>

#include "base/proto_time.h"
#include "cache/tables/sizes.h"
#include "conv/choice.h"
#include "conv/key.h"
#include "conv/names.h"
#include "conv/nearest.h"
#include "conv/problem.h"

// The columns that ReadEntry expects.
#define TUNERD_ENTRY_COLUMNS "id, " TUNERD_KEY_COLUMNS ", entry"

namespace tunerd::entries {
namespace {

// After the cap was lowered, the file shrinks over many writes, none of which
// holds the lock for long.
constexpr size_t kMaxEvictionsPerPut = 1000;

int64_t Saturated(uint64_t n) {
  return static_cast<int64_t>(
      std::min<uint64_t>(n, std::numeric_limits<int64_t>::max()));
}

// Bytes can be damaged and still parse, and must not answer for another key.
bool IsRowOf(const sql::Rows& row, const v1::Key& key) {
  return row.Bytes(1) == ProblemKey(key.problem()) &&
         row.Bytes(2) == key.device().name() &&
         row.Integer(3) == key.device().compute_capability() &&
         row.Integer(4) == key.device().sm_count() &&
         row.Integer(5) == key.cudnn().version() &&
         row.Integer(6) == key.cudnn().cuda_major();
}

absl::Status ReadEntry(const sql::Rows& row, v1::Entry& entry) {
  if (FromBlob(row.Bytes(7), entry).ok() && IsRowOf(row, entry.key())) {
    return absl::OkStatus();
  }
  return absl::DataLossError(absl::StrCat("entry ", row.Integer(0), " (",
                                          row.Bytes(1),
                                          ") is damaged; tune it again"));
}

absl::StatusOr<std::optional<v1::Entry>> ReadFirst(sql::Rows& rows,
                                                   OnDamage on_damage) {
  std::optional<v1::Entry> entry;
  if (rows.Next()) {
    if (const absl::Status read = ReadEntry(rows, entry.emplace());
        !read.ok()) {
      entry.reset();
      on_damage(read);
    }
  }
  RETURN_IF_ERROR(rows.status());
  return entry;
}

absl::StatusOr<std::optional<v1::Entry>> FindById(sql::Connection& db,
                                                  int64_t id,
                                                  OnDamage on_damage) {
  sql::Rows rows = db.Query(
      "SELECT " TUNERD_ENTRY_COLUMNS " FROM entries WHERE id = ?", {id});
  return ReadFirst(rows, on_damage);
}

// The columns from measured_at on.
absl::StatusOr<sql::Values> ResultValues(const v1::Entry& entry) {
  sql::Values values = {UnixSeconds(FromProto(entry.measured_at())),
                        Name(entry.effort()), Name(entry.provisional())};
  if (entry.ranking().empty()) {
    values.insert(values.end(), 3, nullptr);
  } else {
    const v1::Candidate& best = entry.ranking(0);
    values.insert(values.end(),
                  {FormatChoice(entry.key().problem().pass(), best.choice()),
                   best.timing().time_us(), Saturated(best.workspace_bytes())});
  }
  ASSIGN_OR_RETURN(sql::Blob blob, ToBlob(entry));
  values.emplace_back(std::move(blob));
  return values;
}

// SQLite lets a query go on after its current row is deleted.
absl::Status Delete(sql::Connection& db, int64_t id) {
  return db.Run("DELETE FROM entries WHERE id = ?", {id});
}

absl::StatusOr<uint64_t> BytesInUse(sql::Connection& db) {
  ASSIGN_OR_RETURN(const int64_t pages, db.Integer("PRAGMA page_count"));
  ASSIGN_OR_RETURN(const int64_t unused, db.Integer("PRAGMA freelist_count"));
  ASSIGN_OR_RETURN(const int64_t size, db.Integer("PRAGMA page_size"));
  return (pages - unused) * size;
}

}  // namespace

absl::StatusOr<std::optional<v1::Entry>> Find(sql::Connection& db,
                                              const v1::Key& key,
                                              OnDamage on_damage) {
  sql::Rows rows = db.Query("SELECT " TUNERD_ENTRY_COLUMNS
                            " FROM entries WHERE " TUNERD_KEY_MATCHES,
                            KeyValues(key));
  return ReadFirst(rows, on_damage);
}

absl::StatusOr<std::optional<v1::Entry>> FindNearest(sql::Connection& db,
                                                     const v1::Key& key,
                                                     OnDamage on_damage) {
  const std::optional<std::string> layer = LayerKey(key);
  // An unindexed entry may hold a failure of this layer.
  ASSIGN_OR_RETURN(const bool complete, sizes::IsComplete(db));
  if (!layer || !complete) return std::nullopt;
  ASSIGN_OR_RETURN(const std::optional<int64_t> id,
                   sizes::Nearest(db, *layer, InputSize::Of(key.problem())));
  if (!id) return std::nullopt;
  ASSIGN_OR_RETURN(std::optional<v1::Entry> entry,
                   FindById(db, *id, on_damage));
  // The index holds only a hash of the layer.
  if (!entry || LayerKey(entry->key()) != layer) return std::nullopt;
  ASSIGN_OR_RETURN(const FailedKernels failed, sizes::Failures(db, *layer));
  DropWhatDoesNotCarry(failed, *entry);
  return entry;
}

absl::Status IndexSizes(sql::Connection& db, int limit, OnDamage on_damage) {
  RETURN_IF_ERROR(sizes::CreateIfAbsent(db));
  ASSIGN_OR_RETURN(const std::vector<int64_t> ids, sizes::Unindexed(db, limit));
  for (const int64_t id : ids) {
    ASSIGN_OR_RETURN(const auto entry, FindById(db, id, on_damage));
    RETURN_IF_ERROR(sizes::Index(db, id, entry ? &*entry : nullptr));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<v1::Key>> Relatives(sql::Connection& db,
                                               const v1::Key& key) {
  std::vector<v1::Key> relatives;
  v1::Key relative = key;
  const v1::DeviceModel& device = key.device();
  for (const v1::Api api : {v1::API_GRAPH, v1::API_LEGACY}) {
    relative.mutable_problem()->set_api(api);
    sql::Rows rows = db.Query(
        "SELECT cudnn, cuda_major FROM entries"
        " WHERE (problem, gpu, compute_capability, sm_count) = (?, ?, ?, ?)"
        " ORDER BY cudnn, cuda_major",
        {ProblemKey(relative.problem()), device.name(),
         device.compute_capability(), device.sm_count()});
    while (rows.Next()) {
      v1::CudnnVersion& cudnn = *relative.mutable_cudnn();
      cudnn.set_version(static_cast<int32_t>(rows.Integer(0)));
      cudnn.set_cuda_major(static_cast<int32_t>(rows.Integer(1)));
      relatives.push_back(relative);
    }
    RETURN_IF_ERROR(rows.status());
  }
  if (std::optional<v1::Problem> other = InOtherLayout(key.problem())) {
    relative = key;
    *relative.mutable_problem() = *std::move(other);
    ASSIGN_OR_RETURN(
        const int64_t stored,
        db.Integer("SELECT count(*) FROM entries WHERE " TUNERD_KEY_MATCHES,
                   KeyValues(relative)));
    if (stored > 0) relatives.push_back(std::move(relative));
  }
  return relatives;
}

absl::StatusOr<std::vector<v1::Plan>> Plans(sql::Connection& db,
                                            const v1::Key& key) {
  return QueryMessages<v1::Plan>(
      db,
      "SELECT plan FROM plans WHERE entry_id ="
      " (SELECT id FROM entries WHERE " TUNERD_KEY_MATCHES ") ORDER BY rowid",
      KeyValues(key));
}

absl::StatusOr<EntryPage> List(sql::Connection& db, Condition condition,
                               int64_t cursor, int limit, OnDamage on_damage) {
  condition.values.emplace_back(cursor);
  sql::Rows rows = db.Query(
      absl::StrCat("SELECT " TUNERD_ENTRY_COLUMNS " FROM entries WHERE ",
                   condition.sql, " AND id > ? ORDER BY id"),
      std::move(condition.values));
  EntryPage page;
  while (rows.Next()) {
    if (std::ssize(page.entries) == limit) {
      page.next = cursor;
      break;
    }
    cursor = rows.Integer(0);
    if (const absl::Status read = ReadEntry(rows, page.entries.emplace_back());
        !read.ok()) {
      page.entries.pop_back();
      on_damage(read);
    }
  }
  RETURN_IF_ERROR(rows.status());
  return page;
}

absl::StatusOr<std::vector<v1::Key>> Improvable(
    sql::Connection& db, const v1::DeviceModel& device,
    absl::Span<const v1::CudnnVersion> cudnns, int limit, OnDamage on_damage) {
  Condition usable = {
      "FALSE", {device.name(), device.compute_capability(), device.sm_count()}};
  for (const v1::CudnnVersion& cudnn : cudnns) {
    usable.sql += " OR (cudnn, cuda_major) = (?, ?)";
    usable.values.emplace_back(cudnn.version());
    usable.values.emplace_back(cudnn.cuda_major());
  }
  // CROSS JOIN makes SQLite walk the index usage_by_worth, so it need not sort.
  sql::Rows rows = db.Query(
      "SELECT " TUNERD_ENTRY_COLUMNS
      " FROM usage CROSS JOIN entries ON id = entry_id WHERE settled = 0"
      " AND (gpu, compute_capability, sm_count) = (?, ?, ?) AND (" +
          usable.sql + ") ORDER BY hits DESC, used_at DESC",
      std::move(usable.values));
  std::vector<v1::Key> keys;
  v1::Entry entry;
  while (std::ssize(keys) < limit && rows.Next()) {
    if (const absl::Status read = ReadEntry(rows, entry); read.ok()) {
      keys.push_back(entry.key());
    } else {
      on_damage(read);
    }
  }
  RETURN_IF_ERROR(rows.status());
  return keys;
}

absl::StatusOr<uint64_t> Count(sql::Connection& db) {
  return db.Integer("SELECT entries FROM totals");
}

absl::StatusOr<int64_t> Put(sql::Connection& db, const v1::Entry& entry,
                            absl::Span<const v1::Plan> plans, absl::Time now) {
  ASSIGN_OR_RETURN(sql::Values result, ResultValues(entry));
  RETURN_IF_ERROR(sizes::CreateIfAbsent(db));
  RETURN_IF_ERROR(db.Run(
      "INSERT INTO entries (" TUNERD_KEY_COLUMNS
      ", layout, api, pass, dtype, measured_at, effort, provisional, choice,"
      " time_us, workspace_bytes, entry) VALUES (" TUNERD_KEY_PARAMETERS
      ", ?7, ?8, ?9, ?10, ?11, ?12, nullif(?13, ''), ?14, ?15, ?16, ?17)"
      " ON CONFLICT DO UPDATE SET measured_at = ?11, effort = ?12,"
      " provisional = excluded.provisional, choice = ?14, time_us = ?15,"
      " workspace_bytes = ?16, entry = ?17",
      FilterableKeyValues(entry.key(), std::move(result))));
  ASSIGN_OR_RETURN(
      const int64_t id,
      db.Integer("SELECT id FROM entries WHERE " TUNERD_KEY_MATCHES,
                 KeyValues(entry.key())));
  RETURN_IF_ERROR(sizes::Index(db, id, &entry));

  const bool settled = entry.effort() == v1::EFFORT_DEEP &&
                       entry.provisional() == v1::PROVISIONAL_UNSPECIFIED;
  RETURN_IF_ERROR(
      db.Run("INSERT INTO usage (entry_id, settled, hits, used_at)"
             " VALUES (?1, ?2, 0, ?3)"
             " ON CONFLICT DO UPDATE SET settled = ?2, used_at = ?3",
             {id, int64_t{settled}, UnixSeconds(now)}));

  RETURN_IF_ERROR(db.Run("DELETE FROM plans WHERE entry_id = ?", {id}));
  for (const v1::Plan& plan : plans) {
    ASSIGN_OR_RETURN(const sql::Blob blob, ToBlob(plan));
    RETURN_IF_ERROR(
        db.Run("INSERT INTO plans (entry_id, plan) VALUES (?, ?)", {id, blob}));
  }
  return id;
}

absl::Status AddUsage(sql::Connection& db, const EntryUsage& usage,
                      absl::Time now) {
  return db.Run(
      "UPDATE usage SET hits = hits + min(?7, 0x7fffffffffffffff - hits),"
      " used_at = ?8 WHERE entry_id ="
      " (SELECT id FROM entries WHERE " TUNERD_KEY_MATCHES ")",
      KeyValues(usage.key, {Saturated(usage.hits), UnixSeconds(now)}));
}

// Row by row, since one DELETE would first gather them all in memory.
absl::StatusOr<uint64_t> Clear(sql::Connection& db, const Condition& condition,
                               bool dry_run) {
  uint64_t count = 0;
  sql::Rows rows =
      db.Query("SELECT id FROM entries WHERE " + condition.sql + " ORDER BY id",
               condition.values);
  for (; rows.Next(); ++count) {
    if (!dry_run) RETURN_IF_ERROR(Delete(db, rows.Integer(0)));
  }
  RETURN_IF_ERROR(rows.status());
  return count;
}

absl::Status Evict(sql::Connection& db, uint64_t max_bytes,
                   const absl::flat_hash_set<int64_t>& fresh) {
  sql::Rows rows = db.Query(
      "SELECT id FROM usage CROSS JOIN entries e ON id = entry_id"
      " WHERE NOT EXISTS (SELECT 1 FROM pins WHERE (" TUNERD_KEY_COLUMNS
      ") = (e.problem, e.gpu, e.compute_capability, e.sm_count, e.cudnn,"
      " e.cuda_major)) ORDER BY settled, hits, used_at");
  for (size_t evicted = 0; evicted < kMaxEvictionsPerPut * fresh.size();) {
    ASSIGN_OR_RETURN(const uint64_t bytes, BytesInUse(db));
    if (bytes <= max_bytes || !rows.Next()) break;
    if (fresh.contains(rows.Integer(0))) continue;
    RETURN_IF_ERROR(Delete(db, rows.Integer(0)));
    ++evicted;
  }
  return rows.status();
}

absl::Status CheckAll(sql::Connection& db) {
  v1::Entry entry;
  sql::Rows rows = db.Query("SELECT " TUNERD_ENTRY_COLUMNS " FROM entries");
  while (rows.Next()) RETURN_IF_ERROR(ReadEntry(rows, entry));
  RETURN_IF_ERROR(rows.status());

  v1::Plan plan;
  sql::Rows plans = db.Query("SELECT entry_id, plan FROM plans");
  while (plans.Next()) {
    RETURN_IF_ERROR(Annotate(FromBlob(plans.Bytes(1), plan),
                             absl::StrCat("entry ", plans.Integer(0))));
  }
  return plans.status();
}

}  // namespace tunerd::entries
