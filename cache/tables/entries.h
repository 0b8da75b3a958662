// The tables entries, plans and usage. Each function runs in its caller's
// transaction, and does what Cache's method of the same name says.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "cache/sqlite/connection.h"
#include "cache/tables/columns.h"
#include "cache/tables/rows.h"

namespace tunerd::entries {

// Is told of each entry that is left out because it cannot be parsed.
using OnDamage = absl::FunctionRef<void(const absl::Status&)>;

absl::StatusOr<std::optional<v1::Entry>> Find(sql::Connection& db,
                                              const v1::Key& key,
                                              OnDamage on_damage);

// What Cache::FindOrNearest puts in KeyState::nearest.
absl::StatusOr<std::optional<v1::Entry>> FindNearest(sql::Connection& db,
                                                     const v1::Key& key,
                                                     OnDamage on_damage);

// Indexes up to `limit` of the entries that tables/sizes.h lacks.
absl::Status IndexSizes(sql::Connection& db, int limit, OnDamage on_damage);

absl::StatusOr<std::vector<v1::Key>> Relatives(sql::Connection& db,
                                               const v1::Key& key);

absl::StatusOr<std::vector<v1::Plan>> Plans(sql::Connection& db,
                                            const v1::Key& key);

absl::StatusOr<EntryPage> List(sql::Connection& db, Condition condition,
                               int64_t cursor, int limit, OnDamage on_damage);

absl::StatusOr<std::vector<v1::Key>> Improvable(
    sql::Connection& db, const v1::DeviceModel& device,
    absl::Span<const v1::CudnnVersion> cudnns, int limit, OnDamage on_damage);

absl::StatusOr<uint64_t> Count(sql::Connection& db);

// Returns the entry's id.
absl::StatusOr<int64_t> Put(sql::Connection& db, const v1::Entry& entry,
                            absl::Span<const v1::Plan> plans, absl::Time now);

absl::Status AddUsage(sql::Connection& db, const EntryUsage& usage,
                      absl::Time now);

absl::StatusOr<uint64_t> Clear(sql::Connection& db, const Condition& condition,
                               bool dry_run);

// Deletes the entries of least worth until the database fits in `max_bytes`,
// but none that is pinned or whose id is in `fresh`.
absl::Status Evict(sql::Connection& db, uint64_t max_bytes,
                   const absl::flat_hash_set<int64_t>& fresh);

// DataLoss for the first entry or plan that cannot be parsed.
absl::Status CheckAll(sql::Connection& db);

}  // namespace tunerd::entries
