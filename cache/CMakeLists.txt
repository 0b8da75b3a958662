tunerd_library(cache
  SOURCES cache.cc tables/columns.cc database.cc tables/entries.cc sqlite/file_lock.cc files.cc
          readers.cc tables/rules.cc tables/schema.cc sqlite/spool.cc sqlite/connection.cc tables/transfer.cc
  DEPS tunerd_conv tunerd_host absl::cord absl::function_ref SQLite::SQLite3)

add_subdirectory(remote)
