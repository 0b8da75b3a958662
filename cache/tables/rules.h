// The tables pins and denials. Each function runs in its caller's transaction,
// and does what Cache's method of the same name says.
#pragma once

#include <optional>
#include <vector>

#include "cache/sqlite/connection.h"
#include "cache/tables/columns.h"

namespace tunerd::rules {

absl::StatusOr<std::optional<v1::Pin>> FindPin(sql::Connection& db,
                                               const v1::Key& key);
absl::StatusOr<std::vector<v1::Pin>> Pins(sql::Connection& db);
absl::StatusOr<std::vector<v1::Pin>> MatchingPins(sql::Connection& db,
                                                  const Condition& condition);
absl::Status PutPin(sql::Connection& db, const v1::Pin& pin, absl::Time now);
absl::Status RemovePin(sql::Connection& db, const v1::Key& key);
absl::Status ClearPins(sql::Connection& db, const Condition& condition);

// Those for the problem's API and pass, and for the pass that a swapped rewrite
// of it runs.
absl::StatusOr<std::vector<v1::Denial>> FindDenials(sql::Connection& db,
                                                    const v1::Problem& problem);
absl::StatusOr<std::vector<v1::Denial>> Denials(sql::Connection& db);
absl::Status PutDenial(sql::Connection& db, const v1::Denial& denial);
absl::Status RemoveDenial(sql::Connection& db, const v1::Denial& denial);
absl::Status ClearDenials(sql::Connection& db);

}  // namespace tunerd::rules
