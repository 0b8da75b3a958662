// Converts between the tables and the lines of an export. Each function runs in
// its caller's transaction, and does what Cache's method of the same name says.
#pragma once

#include "cache/tables/entries.h"
#include "cache/tables/spool.h"

namespace tunerd::transfer {

absl::Status Export(sql::Connection& db, const Condition& condition,
                    ExportVisitor visit, entries::OnDamage on_damage);

// Adds the ids of the entries that it stores to `fresh`.
absl::StatusOr<v1::ImportResponse> Import(sql::Connection& db,
                                          const Spool& spool, absl::Time now,
                                          absl::flat_hash_set<int64_t>& fresh);

// The stored entry that a new one would replace. A damaged entry counts as
// absent.
absl::StatusOr<std::optional<v1::Entry>> FindRival(sql::Connection& db,
                                                   const v1::Key& key);

}  // namespace tunerd::transfer
