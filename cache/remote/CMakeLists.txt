pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis>=0.14)
pkg_check_modules(URIPARSER REQUIRED IMPORTED_TARGET liburiparser>=0.9.7)

tunerd_library(remote
  SOURCES folder.cc circuit_breaker.cc redis.cc size_list.cc tier.cc url.cc
  DEPS tunerd_cache)
target_link_libraries(tunerd_remote PRIVATE PkgConfig::HIREDIS PkgConfig::URIPARSER)
