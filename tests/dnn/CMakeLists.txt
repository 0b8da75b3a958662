if(NOT TUNERD_HAVE_CUDA)
  return()
endif()

tunerd_library(test_offline SOURCES offline.cc DEPS tunerd_dnn tunerd_test_support)
cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_dir)
target_compile_definitions(tunerd_test_offline PRIVATE TUNERD_CUDNN_DIR="${cudnn_dir}")

add_library(mock_nvrtc SHARED mock_nvrtc.cc)
set_target_properties(mock_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 12
                      CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock)

tunerd_test(dnn
  SOURCES graph_test.cc legacy_test.cc library_test.cc
  DEPS tunerd_test_offline
  PROGRAMS mock_nvrtc)
