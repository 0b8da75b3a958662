find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
# Optimizing tests costs more time than it saves.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

foreach(folder support base conv host dnn rewrite cache tuner server client deploy scripts fuzz tsan)
  add_subdirectory(${folder})
endforeach()
