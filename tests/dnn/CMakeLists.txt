if(NOT TUNERD_HAVE_CUDA)
  return()
endif()

tunerd_library(test_offline SOURCES offline.cc DEPS tunerd_dnn tunerd_test_support)
cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_dir)
target_compile_definitions(tunerd_test_offline PRIVATE TUNERD_CUDNN_DIR="${cudnn_dir}")

tunerd_test(dnn SOURCES graph_test.cc legacy_test.cc DEPS tunerd_test_offline)
