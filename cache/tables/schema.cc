#include "cache/tables/schema.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"

namespace tunerd {
namespace {

// SQLite keeps the comments inside a statement, and ".schema" shows them.
constexpr char kSchema1[] = R"sql(
CREATE TABLE entries (
  id INTEGER PRIMARY KEY AUTOINCREMENT,  -- In the order of first storing.
  problem TEXT NOT NULL,
  gpu TEXT NOT NULL,
  compute_capability INTEGER NOT NULL,
  sm_count INTEGER NOT NULL,
  cudnn INTEGER NOT NULL,                -- 91900 is 9.19.0.
  cuda_major INTEGER NOT NULL,
  layout TEXT NOT NULL,
  api TEXT NOT NULL,
  pass TEXT NOT NULL,
  dtype TEXT NOT NULL,
  measured_at REAL NOT NULL,             -- Unix seconds, as all times here.
  effort TEXT NOT NULL,
  provisional TEXT,                      -- The cause, or NULL.
  choice TEXT,                           -- These three are the best kernel's,
  time_us REAL,                          -- or NULL if none passed.
  workspace_bytes INTEGER,
  entry BLOB NOT NULL,                   -- A tunerd.v1.Entry.
  UNIQUE (problem, gpu, compute_capability, sm_count, cudnn, cuda_major)
);

CREATE TABLE plans (
  entry_id INTEGER NOT NULL REFERENCES entries,
  plan BLOB NOT NULL                     -- A tunerd.v1.Plan.
);
CREATE INDEX plans_by_entry ON plans (entry_id);

CREATE TABLE usage (                     -- Apart, so that counting is cheap.
  entry_id INTEGER PRIMARY KEY REFERENCES entries,
  settled INTEGER NOT NULL,              -- 1: deep and not provisional.
  hits INTEGER NOT NULL,
  used_at REAL NOT NULL
);
CREATE INDEX usage_by_worth ON usage (settled, hits, used_at);

CREATE TABLE totals (                    -- One row, since count(*) reads all.
  entries INTEGER NOT NULL
);
INSERT INTO totals VALUES (0);

CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
  UPDATE totals SET entries = entries + 1;
END;
CREATE TRIGGER entry_deleted AFTER DELETE ON entries BEGIN
  UPDATE totals SET entries = entries - 1;
  DELETE FROM plans WHERE entry_id = old.id;
  DELETE FROM usage WHERE entry_id = old.id;
END;

CREATE TABLE claims (
  problem TEXT NOT NULL,
  gpu TEXT NOT NULL,
  compute_capability INTEGER NOT NULL,
  sm_count INTEGER NOT NULL,
  cudnn INTEGER NOT NULL,
  cuda_major INTEGER NOT NULL,
  owner TEXT NOT NULL,
  expires_at REAL NOT NULL,
  UNIQUE (problem, gpu, compute_capability, sm_count, cudnn, cuda_major)
);

CREATE TABLE pins (
  problem TEXT NOT NULL,
  gpu TEXT NOT NULL,
  compute_capability INTEGER NOT NULL,
  sm_count INTEGER NOT NULL,
  cudnn INTEGER NOT NULL,
  cuda_major INTEGER NOT NULL,
  layout TEXT NOT NULL,
  api TEXT NOT NULL,
  pass TEXT NOT NULL,
  dtype TEXT NOT NULL,
  measured_at REAL NOT NULL,             -- Of the entry that it was taken from.
  choice TEXT NOT NULL,
  pin BLOB NOT NULL,                     -- A tunerd.v1.Pin.
  UNIQUE (problem, gpu, compute_capability, sm_count, cudnn, cuda_major)
);

CREATE TABLE denials (
  api TEXT NOT NULL,
  pass TEXT NOT NULL,
  kernel INTEGER NOT NULL,
  spatial_dims INTEGER NOT NULL,         -- In these three, 0 is no bound.
  min_cudnn INTEGER NOT NULL,
  max_cudnn INTEGER NOT NULL,
  denial BLOB NOT NULL,                  -- A tunerd.v1.Denial.
  UNIQUE (api, pass, kernel, spatial_dims, min_cudnn, max_cudnn)
);

CREATE TABLE facts (
  name TEXT NOT NULL PRIMARY KEY,
  value BLOB NOT NULL
);
)sql";

// The copy gets its name only once it is whole.
absl::Status BackUp(sql::Connection& db, const std::string& backup) {
  const std::string partial = backup + ".partial";
  unlink(partial.c_str());
  const absl::Cleanup remove = [&] { unlink(partial.c_str()); };
  {
    ASSIGN_OR_RETURN(
        sql::Connection copy,
        sql::Connection::Open(partial, sql::Connection::Mode::kCreate));
    RETURN_IF_ERROR(db.CopyTo(copy));
  }
  if (std::rename(partial.c_str(), backup.c_str()) != 0) {
    return sql::SystemError(errno, "cannot rename");
  }
  return absl::OkStatus();
}

}  // namespace

Migrations CacheMigrations() {
  static constexpr const char* kSteps[] = {kSchema1};
  return kSteps;
}

absl::StatusOr<int64_t> SchemaVersion(sql::Connection& db) {
  return db.Integer("PRAGMA user_version");
}

absl::StatusOr<bool> HasTable(sql::Connection& db, const std::string& name) {
  ASSIGN_OR_RETURN(
      const int64_t found,
      db.Integer("SELECT count(*) FROM sqlite_schema WHERE name = ?", {name}));
  return found > 0;
}

absl::Status CheckSchemaVersion(int64_t version, Migrations steps) {
  const int64_t known = std::ssize(steps);
  if (version == known) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the cache has schema ", version, " and this tunerd has ", known,
      version >= 0 && version < known
          ? "; start the daemon once to bring the file up to date"
          : "; it is from a newer tunerd, so upgrade or name another file"));
}

absl::Status InitializeFile(sql::Connection& db) {
  // application_id is written first, before the log exists, so that the header
  // alone always tells a cache from other files. auto_vacuum gives the space of
  // deleted entries back, and cannot be set later.
  return db.Script(
      absl::StrCat("BEGIN; PRAGMA auto_vacuum = FULL; PRAGMA application_id = ",
                   kApplicationId, "; COMMIT; PRAGMA journal_mode = WAL"));
}

absl::Status Migrate(sql::Connection& db, const std::string& path,
                     Migrations steps) {
  ASSIGN_OR_RETURN(const int64_t version, SchemaVersion(db));
  if (version < 0 || version >= std::ssize(steps)) {
    return CheckSchemaVersion(version, steps);
  }
  if (version > 0) {
    const std::string backup = absl::StrCat(path, ".schema-", version);
    RETURN_IF_ERROR(Annotate(BackUp(db, backup), "backing up to " + backup));
  }
  return db.Transaction([&] {
    for (const char* step : steps.subspan(version)) {
      RETURN_IF_ERROR(db.Script(step));
    }
    return db.Script(absl::StrCat("PRAGMA user_version = ", steps.size()));
  });
}

}  // namespace tunerd
