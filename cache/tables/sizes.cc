#include "cache/tables/sizes.h"

#include "absl/numeric/int128.h"
#include "base/hash.h"
#include "base/status.h"
#include "cache/tables/schema.h"

// The columns of sizes_by_layer, so that a scan reads the index alone.
#define TUNERD_SELECT_SIZES                                            \
  "SELECT entry_id, positions, batch, depth, height, width FROM sizes" \
  " WHERE layer = ? AND overflows = ? AND "

namespace tunerd::sizes {
namespace {

constexpr char kSizeTables[] = R"sql(
CREATE TABLE sizes (                     -- Of the entries that have a ranking.
  entry_id INTEGER PRIMARY KEY REFERENCES entries,
  layer INTEGER NOT NULL,                -- A hash of the key without its size.
  positions INTEGER NOT NULL,            -- The product of the next four.
  batch INTEGER NOT NULL,
  depth INTEGER NOT NULL,
  height INTEGER NOT NULL,
  width INTEGER NOT NULL,
  overflows INTEGER NOT NULL             -- Bits for the counts that reach 2^31.
);
CREATE INDEX sizes_by_layer
  ON sizes (layer, overflows, positions, batch, depth, height, width);

CREATE TABLE failed_kernels (
  entry_id INTEGER NOT NULL REFERENCES entries,
  layer INTEGER NOT NULL,
  kernel TEXT NOT NULL,
  PRIMARY KEY (entry_id, kernel)
) WITHOUT ROWID;
CREATE INDEX failed_kernels_by_layer ON failed_kernels (layer, kernel);

CREATE TABLE unindexed (                 -- Not yet in the two tables above.
  entry_id INTEGER PRIMARY KEY REFERENCES entries
);
INSERT INTO unindexed SELECT id FROM entries;

CREATE TRIGGER index_added_entry AFTER INSERT ON entries BEGIN
  INSERT INTO unindexed VALUES (new.id);
END;
CREATE TRIGGER index_changed_entry AFTER UPDATE OF entry ON entries BEGIN
  DELETE FROM sizes WHERE entry_id = old.id;
  DELETE FROM failed_kernels WHERE entry_id = old.id;
  DELETE FROM unindexed WHERE entry_id = old.id;
  INSERT INTO unindexed VALUES (old.id);
END;
CREATE TRIGGER index_deleted_entry AFTER DELETE ON entries BEGIN
  DELETE FROM sizes WHERE entry_id = old.id;
  DELETE FROM failed_kernels WHERE entry_id = old.id;
  DELETE FROM unindexed WHERE entry_id = old.id;
END;
)sql";

int64_t LayerNumber(const std::string& layer) {
  const absl::uint128 hash = StableHash(layer);
  return static_cast<int64_t>(absl::Uint128High64(hash) ^
                              absl::Uint128Low64(hash));
}

absl::StatusOr<bool> HasSizeTables(sql::Connection& db) {
  return HasTable(db, "unindexed");
}

}  // namespace

absl::Status CreateIfAbsent(sql::Connection& db) {
  ASSIGN_OR_RETURN(const bool present, HasSizeTables(db));
  return present ? absl::OkStatus() : db.Script(kSizeTables);
}

absl::StatusOr<bool> IsComplete(sql::Connection& db) {
  ASSIGN_OR_RETURN(const bool present, HasSizeTables(db));
  if (!present) return false;
  ASSIGN_OR_RETURN(const std::vector<int64_t> ids, Unindexed(db, 1));
  return ids.empty();
}

absl::StatusOr<std::vector<int64_t>> Unindexed(sql::Connection& db, int limit) {
  std::vector<int64_t> ids;
  sql::Rows rows = db.Query("SELECT entry_id FROM unindexed");
  while (std::ssize(ids) < limit && rows.Next()) ids.push_back(rows.Integer(0));
  RETURN_IF_ERROR(rows.status());
  return ids;
}

absl::Status Index(sql::Connection& db, int64_t id, const v1::Entry* entry) {
  RETURN_IF_ERROR(db.Run("DELETE FROM unindexed WHERE entry_id = ?", {id}));
  if (entry == nullptr) return absl::OkStatus();
  const std::optional<std::string> name = LayerKey(entry->key());
  if (!name) return absl::OkStatus();
  const int64_t layer = LayerNumber(*name);
  for (const std::string& kernel : FailuresOf(*entry)) {
    RETURN_IF_ERROR(db.Run("INSERT INTO failed_kernels VALUES (?, ?, ?)",
                           {id, layer, kernel}));
  }
  if (entry->ranking().empty()) return absl::OkStatus();
  const InputSize size = InputSize::Of(entry->key().problem());
  const auto& [batch, depth, height, width] = size.axes;
  return db.Run("INSERT INTO sizes VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                {id, layer, size.Positions(), batch, depth, height, width,
                 size.overflows});
}

absl::StatusOr<std::optional<int64_t>> Nearest(sql::Connection& db,
                                               const std::string& layer,
                                               const InputSize& wanted) {
  const int64_t number = LayerNumber(layer);
  NearestSearch search(wanted);
  std::optional<int64_t> nearest;
  for (const char* outwards :
       {TUNERD_SELECT_SIZES
        "positions >= ? ORDER BY positions, batch, depth, height, width",
        TUNERD_SELECT_SIZES "positions < ? ORDER BY positions DESC, batch DESC,"
                            " depth DESC, height DESC, width DESC"}) {
    sql::Rows rows =
        db.Query(outwards, {number, wanted.overflows, wanted.Positions()});
    for (int seen = 0; seen < kMaxNeighbours && rows.Next(); ++seen) {
      if (!search.InReach(rows.Integer(1))) break;
      const InputSize size = {.axes = {rows.Integer(2), rows.Integer(3),
                                       rows.Integer(4), rows.Integer(5)},
                              .overflows = wanted.overflows};
      if (search.Consider(size)) nearest = rows.Integer(0);
    }
    RETURN_IF_ERROR(rows.status());
  }
  return nearest;
}

absl::StatusOr<bool> HasOneSize(sql::Connection& db, const std::string& layer) {
  sql::Rows rows =
      db.Query("SELECT 1 FROM sizes WHERE layer = ?", {LayerNumber(layer)});
  const bool one = rows.Next() && !rows.Next();
  RETURN_IF_ERROR(rows.status());
  return one;
}

// One seek for each kernel, since a kernel may have failed at very many sizes.
absl::StatusOr<FailedKernels> Failures(sql::Connection& db,
                                       const std::string& layer) {
  const int64_t number = LayerNumber(layer);
  FailedKernels failed;
  while (true) {
    sql::Rows rows = db.Query(
        "SELECT kernel FROM failed_kernels WHERE layer = ? AND kernel > ?"
        " ORDER BY kernel",
        {number, failed.empty() ? "" : *failed.rbegin()});
    if (rows.Next() && failed.emplace(rows.Bytes(0)).second) continue;
    RETURN_IF_ERROR(rows.status());
    return failed;
  }
}

}  // namespace tunerd::sizes
