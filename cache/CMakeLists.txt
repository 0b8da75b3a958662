tunerd_library(cache
  SOURCES cache.cc columns.cc database.cc entries.cc file_lock.cc files.cc readers.cc
          rules.cc schema.cc sqlite.cc
  DEPS tunerd_conv absl::cord absl::function_ref SQLite::SQLite3)
