tunerd_library(cache
  SOURCES cache.cc database.cc files.cc readers.cc wal_index.cc
          sqlite/connection.cc sqlite/file_lock.cc
          tables/columns.cc tables/entries.cc tables/rules.cc tables/savings.cc tables/schema.cc
          tables/sizes.cc tables/spool.cc tables/transfer.cc
  DEPS tunerd_conv tunerd_host absl::cord absl::function_ref SQLite::SQLite3)

add_subdirectory(remote)
