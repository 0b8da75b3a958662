tunerd_library(cache
  SOURCES atomic_file.cc cache.cc columns.cc database.cc entries.cc file_lock.cc files.cc
          readers.cc rules.cc schema.cc spool.cc sqlite.cc transfer.cc
  DEPS tunerd_conv absl::cord absl::function_ref SQLite::SQLite3)

add_subdirectory(remote)
