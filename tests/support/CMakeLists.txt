tunerd_library(test_support SOURCES support.cc DEPS tunerd_conv GTest::gmock)
set_source_files_properties(support.cc PROPERTIES COMPILE_DEFINITIONS
  "TUNERD_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";TUNERD_BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")
