// The index of entries by layer and size: the tables sizes, failed_kernels and
// unindexed. Each function runs in its caller's transaction.
//
// All of it follows from the entries, and it is no step of the schema, so that
// releases without it can go on using the file. Triggers list whatever they
// write as unindexed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cache/sqlite/connection.h"
#include "conv/nearest.h"

namespace tunerd::sizes {

// Adds the tables to a file that lacks them. Its entries are then unindexed.
absl::Status CreateIfAbsent(sql::Connection& db);

// Whether the file has the tables, and no entry is unindexed.
absl::StatusOr<bool> IsComplete(sql::Connection& db);

// The ids of up to `limit` unindexed entries.
absl::StatusOr<std::vector<int64_t>> Unindexed(sql::Connection& db, int limit);

// Indexes an unindexed entry. `entry` is null if it is damaged.
absl::Status Index(sql::Connection& db, int64_t id, const v1::Entry* entry);

// These take a LayerKey.

// The id of the entry with a ranking that NearestSearch chooses.
absl::StatusOr<std::optional<int64_t>> Nearest(sql::Connection& db,
                                               const std::string& layer,
                                               const InputSize& wanted);

// Whether exactly one of the layer's entries has a ranking.
absl::StatusOr<bool> HasOneSize(sql::Connection& db, const std::string& layer);

absl::StatusOr<FailedKernels> Failures(sql::Connection& db,
                                       const std::string& layer);

}  // namespace tunerd::sizes
