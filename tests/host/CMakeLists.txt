# Stand-ins for what tunerd finds on a machine. Each has a folder to itself,
# which a test puts on LD_LIBRARY_PATH or PATH.
set(mocks ${CMAKE_CURRENT_BINARY_DIR}/mock)

function(mock_library target name version)
  add_library(${target} SHARED ${target}.cc)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${mocks}/${name})
endfunction()
mock_library(mock_nvml nvidia-ml 1)
mock_library(mock_cuda cuda 1)
mock_library(mock_cudnn cudnn_graph 9)

add_executable(mock_daemon mock_daemon.cc)
set_target_properties(mock_daemon PROPERTIES OUTPUT_NAME tunerd
                      RUNTIME_OUTPUT_DIRECTORY ${mocks}/daemon)

tunerd_library(test_machine SOURCES machine.cc DEPS tunerd_host tunerd_test_support)
add_dependencies(tunerd_test_machine mock_nvml mock_cudnn)

tunerd_test(host
  SOURCES atomic_file_test.cc cudnn_install_test.cc gpus_test.cc paths_test.cc subprocess_test.cc
          user_daemon_test.cc
  DEPS tunerd_test_machine
  PROGRAMS mock_cuda mock_daemon)
