#include "cache/tables/savings.h"

#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "cache/tables/schema.h"
#include "conv/savings.h"

namespace tunerd::savings {
namespace {

// Earlier releases can ignore it, so it needs no new schema.
constexpr char kSavingsTable[] = R"sql(
CREATE TABLE IF NOT EXISTS savings (
  day TEXT NOT NULL,                     -- 2026-01-31, in UTC.
  user INTEGER NOT NULL,
  layer TEXT NOT NULL,                   -- Empty: those not kept apart.
  served_seconds REAL NOT NULL,
  heuristic_seconds REAL NOT NULL,
  PRIMARY KEY (day, user, layer)
) WITHOUT ROWID;
)sql";

// What one user has added on one day.
struct DaySoFar {
  absl::flat_hash_set<std::string> layers;
  double served_seconds = 0;
};

absl::StatusOr<DaySoFar> ReadDay(sql::Connection& db, const std::string& day,
                                 uid_t user) {
  DaySoFar so_far;
  sql::Rows rows = db.Query(
      "SELECT layer, served_seconds FROM savings WHERE (day, user) = (?, ?)",
      {day, int64_t{user}});
  while (rows.Next()) {
    if (!rows.Bytes(0).empty()) so_far.layers.emplace(rows.Bytes(0));
    so_far.served_seconds += rows.Real(1);
  }
  RETURN_IF_ERROR(rows.status());
  return so_far;
}

// Visits the sums for each value of `column`, in the given order.
absl::Status ForEachSum(sql::Connection& db, absl::string_view column,
                        absl::string_view order,
                        const v1::ListSavingsRequest& request,
                        absl::FunctionRef<void(v1::Saving)> visit) {
  sql::Rows rows = db.Query(
      absl::StrCat("SELECT ", column,
                   ", total(served_seconds) AS served,"
                   " total(heuristic_seconds) AS heuristic FROM savings"
                   " WHERE day >= ?1 AND (?2 IS NULL OR user = ?2)"
                   " GROUP BY 1 ORDER BY ",
                   order),
      {request.first_day(), request.has_user()
                                ? sql::Value(int64_t{request.user()})
                                : sql::Value(nullptr)});
  while (rows.Next()) {
    v1::Saving sum;
    sum.set_label(std::string(rows.Bytes(0)));
    sum.set_served_seconds(rows.Real(1));
    sum.set_heuristic_seconds(rows.Real(2));
    visit(std::move(sum));
  }
  return rows.status();
}

}  // namespace

absl::Status Add(sql::Connection& db, uid_t user,
                 const v1::AddSavingsRequest& request, absl::Time now) {
  RETURN_IF_ERROR(db.Script(kSavingsTable));
  RETURN_IF_ERROR(
      db.Run("DELETE FROM savings WHERE day < ?", {DayOf(now - kKeptFor)}));
  const std::string day = DayOf(now);
  ASSIGN_OR_RETURN(DaySoFar so_far, ReadDay(db, day, user));
  for (const v1::Saving& layer : request.layers()) {
    so_far.served_seconds += layer.served_seconds();
    if (absl::Seconds(so_far.served_seconds) > kMostServedInADay) {
      return absl::InvalidArgumentError(
          "served_seconds: more than 64 GPUs could run in a day");
    }
    if (std::ssize(so_far.layers) < kLayersKeptApart &&
        !layer.label().empty()) {
      so_far.layers.insert(layer.label());
    }
    RETURN_IF_ERROR(db.Run(
        "INSERT INTO savings VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE"
        " SET served_seconds = served_seconds + ?4,"
        " heuristic_seconds = heuristic_seconds + ?5",
        {day, int64_t{user},
         so_far.layers.contains(layer.label()) ? layer.label() : std::string(),
         layer.served_seconds(), layer.heuristic_seconds()}));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::ListSavingsResponse> List(
    sql::Connection& db, const v1::ListSavingsRequest& request) {
  v1::ListSavingsResponse response;
  ASSIGN_OR_RETURN(const bool present, HasTable(db, "savings"));
  if (!present) return response;
  RETURN_IF_ERROR(ForEachSum(db, "day", "day", request, [&](v1::Saving day) {
    *response.add_days() = std::move(day);
  }));
  FirstLayers layers(kLayersKeptApart);
  RETURN_IF_ERROR(
      ForEachSum(db, "layer", "served - heuristic, layer", request,
                 [&](const v1::Saving& layer) { layers.Add(layer); }));
  *response.mutable_layers() = layers.Rows();
  return response;
}

}  // namespace tunerd::savings
