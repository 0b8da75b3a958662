# What `./dev test --tsan` needs.
if(NOT TUNERD_SANITIZE STREQUAL thread)
  return()
endif()

# Every program links tunerd_base, but not always ahead of Abseil.
target_sources(tunerd_base PRIVATE abseil_locks.cc)
target_link_options(tunerd_base INTERFACE LINKER:--undefined=tunerd_abseil_locks)
set_source_files_properties(abseil_locks.cc TARGET_DIRECTORY tunerd_base PROPERTIES
                            COMPILE_OPTIONS -fvisibility=default SKIP_UNITY_BUILD_INCLUSION ON)

# The tests that have threads get a target and a label. Their names are known
# only once CTest runs.
add_custom_target(threaded_tests)
foreach(target resolver_test cache_test tier_test connection_test server_test)
  add_dependencies(threaded_tests ${target})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.cmake)
  set(label threads)
  if(NOT target MATCHES "^(cache|tier)_test$")
    set(label threads-grpc)
  endif()
  file(WRITE ${script} "set_tests_properties(\${${target}_TESTS} PROPERTIES LABELS ${label})")
  get_target_property(folder ${target} SOURCE_DIR)
  set_property(DIRECTORY ${folder} APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endforeach()
