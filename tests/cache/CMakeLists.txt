tunerd_test(cache
  SOURCES cache_fixture.cc entries_test.cc
  DEPS tunerd_cache)
