#include "cache/tables/rules.h"

#include "conv/choice.h"
#include "conv/names.h"
#include "conv/recipe.h"

#define TUNERD_DENIAL_COLUMNS \
  "api, pass, kernel, spatial_dims, min_cudnn, max_cudnn"

namespace tunerd::rules {
namespace {

sql::Values DenialValues(const v1::Denial& denial) {
  return {Name(denial.api()),    Name(denial.pass()), denial.kernel(),
          denial.spatial_dims(), denial.min_cudnn(),  denial.max_cudnn()};
}

}  // namespace

absl::StatusOr<std::optional<v1::Pin>> FindPin(sql::Connection& db,
                                               const v1::Key& key) {
  ASSIGN_OR_RETURN(std::vector<v1::Pin> pins,
                   QueryMessages<v1::Pin>(
                       db, "SELECT pin FROM pins WHERE " TUNERD_KEY_MATCHES,
                       KeyValues(key)));
  if (pins.empty()) return std::nullopt;
  return std::move(pins.front());
}

absl::StatusOr<std::vector<v1::Pin>> Pins(sql::Connection& db) {
  return MatchingPins(db, {"TRUE"});
}

absl::StatusOr<std::vector<v1::Pin>> MatchingPins(sql::Connection& db,
                                                  const Condition& condition) {
  return QueryMessages<v1::Pin>(
      db, "SELECT pin FROM pins WHERE " + condition.sql + " ORDER BY rowid",
      condition.values);
}

absl::Status PutPin(sql::Connection& db, const v1::Pin& pin, absl::Time now) {
  ASSIGN_OR_RETURN(const sql::Blob blob, ToBlob(pin));
  const std::string choice =
      FormatChoice(pin.key().problem().pass(), pin.candidate().choice());
  return db.Run(
      "REPLACE INTO pins (" TUNERD_KEY_COLUMNS
      ", layout, api, pass, dtype, measured_at, choice, pin)"
      " VALUES (" TUNERD_KEY_PARAMETERS
      ", ?7, ?8, ?9, ?10, coalesce("
      "(SELECT measured_at FROM entries WHERE " TUNERD_KEY_MATCHES
      "), ?11), ?12, ?13)",
      FilterableKeyValues(pin.key(), {UnixSeconds(now), choice, blob}));
}

absl::Status RemovePin(sql::Connection& db, const v1::Key& key) {
  RETURN_IF_ERROR(
      db.Run("DELETE FROM pins WHERE " TUNERD_KEY_MATCHES, KeyValues(key)));
  if (db.changes() > 0) return absl::OkStatus();
  return absl::NotFoundError("there is no pin for " + Describe(key.problem()));
}

absl::Status ClearPins(sql::Connection& db, const Condition& condition) {
  return db.Run("DELETE FROM pins WHERE " + condition.sql, condition.values);
}

absl::StatusOr<std::vector<v1::Denial>> FindDenials(
    sql::Connection& db, const v1::Problem& problem) {
  v1::Recipe swapped;
  swapped.set_swap(true);
  // Every hit runs this. The "+" keeps SQLite from turning it into an IN, for
  // which it would build a temporary table each time.
  return QueryMessages<v1::Denial>(db,
                                   "SELECT denial FROM denials WHERE api = ?1 "
                                   "AND (+pass = ?2 OR +pass = ?3)",
                                   {Name(problem.api()), Name(problem.pass()),
                                    Name(InnerPass(problem.pass(), swapped))});
}

absl::StatusOr<std::vector<v1::Denial>> Denials(sql::Connection& db) {
  return QueryMessages<v1::Denial>(db,
                                   "SELECT denial FROM denials ORDER BY rowid");
}

absl::Status PutDenial(sql::Connection& db, const v1::Denial& denial) {
  sql::Values values = DenialValues(denial);
  ASSIGN_OR_RETURN(sql::Blob blob, ToBlob(denial));
  values.emplace_back(std::move(blob));
  return db.Run("REPLACE INTO denials (" TUNERD_DENIAL_COLUMNS
                ", denial) VALUES (?, ?, ?, ?, ?, ?, ?)",
                std::move(values));
}

absl::Status RemoveDenial(sql::Connection& db, const v1::Denial& denial) {
  RETURN_IF_ERROR(db.Run("DELETE FROM denials WHERE (" TUNERD_DENIAL_COLUMNS
                         ") = (?, ?, ?, ?, ?, ?)",
                         DenialValues(denial)));
  if (db.changes() > 0) return absl::OkStatus();
  return absl::NotFoundError("there is no such denial");
}

absl::Status ClearDenials(sql::Connection& db) {
  return db.Run("DELETE FROM denials");
}

}  // namespace tunerd::rules
