# The check_* scripts are slow, and run by ./dev package instead.
if(NOT PYTHON3)
  message(STATUS "Skipping the tests of deploy/: they need python3")
  return()
endif()

# Each class of FILE is a test, so that one which lacks its tool shows as skipped.
function(deploy_tests file)
  foreach(class ${ARGN})
    add_test(NAME Deploy.${class}
             COMMAND ${PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/${file} --verbose ${class})
    set_tests_properties(Deploy.${class} PROPERTIES
      ENVIRONMENT TUNERD_TEST_BIN=${PROJECT_BINARY_DIR}/bin
      SKIP_REGULAR_EXPRESSION "OK \\(skipped=" TIMEOUT 300)
  endforeach()
endfunction()

deploy_tests(service_test.py Units Settings GpuList Container)
deploy_tests(manual_test.py ManualPages BashCompletion ZshCompletion)
