// The cache's tables, and the steps that bring an older file up to them.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cache/sqlite/connection.h"

namespace tunerd {

// PRAGMA application_id of every cache: "tnrd".
inline constexpr int32_t kApplicationId = 0x746e7264;

// Step n is the SQL that takes a file from schema n to schema n + 1, and
// PRAGMA user_version counts the steps that it has taken.
using Migrations = absl::Span<const char* const>;

// This release's steps. A released step never changes.
Migrations CacheMigrations();

absl::StatusOr<int64_t> SchemaVersion(sql::Connection& db);

// For the tables that are added without a new schema.
absl::StatusOr<bool> HasTable(sql::Connection& db, const std::string& name);

// FailedPrecondition, saying what to do, unless `version` is the last of
// `steps`.
absl::Status CheckSchemaVersion(int64_t version, Migrations steps);

// Marks an empty file as a cache and switches it to the write-ahead log.
absl::Status InitializeFile(sql::Connection& db);

// Takes the steps that `db` lacks, in one commit. A file that has a schema is
// first copied to "<path>.schema-<version>". The caller holds the write lock.
absl::Status Migrate(sql::Connection& db, const std::string& path,
                     Migrations steps);

}  // namespace tunerd
