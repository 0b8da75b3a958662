tunerd_test(cache
  SOURCES cache_fixture.cc child.cc corruption_test.cc disk_test.cc entries_test.cc
          eviction_test.cc listing_test.cc migration_test.cc open_test.cc
          processes_test.cc rules_test.cc savings_test.cc sizes_test.cc wal_index_test.cc
  DEPS tunerd_cache)
target_link_options(cache_test PRIVATE LINKER:--wrap=statfs)

add_subdirectory(remote)
