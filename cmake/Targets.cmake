# Helpers that declare targets.

# tunerd_library(NAME SOURCES ... DEPS ...) declares the static library tunerd_NAME.
function(tunerd_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPS")
  add_library(tunerd_${name} STATIC ${arg_SOURCES})
  target_link_libraries(tunerd_${name} PUBLIC ${arg_DEPS})
endfunction()

# tunerd_program(NAME [INSTALL] SOURCES ... DEPS ...) declares bin/NAME.
function(tunerd_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "INSTALL" "" "SOURCES;DEPS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_DEPS})
  if(arg_INSTALL)
    install(TARGETS ${name})
  endif()
endfunction()

# tunerd_test(NAME [GPU] SOURCES ... DEPS ... [PROGRAMS ...]) declares the
# GoogleTest program tests/bin/NAME_test, which may run PROGRAMS.
function(tunerd_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GPU" "" "SOURCES;DEPS;PROGRAMS")
  set(target ${name}_test)
  add_executable(${target} ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE ${arg_DEPS} tunerd_test_support GTest::gmock_main)
  if(arg_PROGRAMS)
    add_dependencies(${target} ${arg_PROGRAMS})
  endif()
  if(arg_GPU)
    set(labels LABELS gpu)
  endif()
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300 ${labels})
endfunction()
