# See gpu.h and torch.h. The libraries have NVIDIA's names, so they are kept in
# a folder of their own.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_CXX_VISIBILITY_PRESET default)
include_directories(${PROJECT_SOURCE_DIR})

add_library(fake_cuda SHARED cuda.cc)
target_link_libraries(fake_cuda PUBLIC cudnn_headers)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_dir)
add_library(fake_cudnn SHARED cudnn_backend.cc cudnn_legacy.cc)
target_link_libraries(fake_cudnn PUBLIC fake_cuda ${CMAKE_DL_LIBS})
set(parts graph ops cnn)
if(TUNERD_SANITIZE)
  # A sanitizer's dlopen ignores the run path by which cuDNN finds the rest.
  list(APPEND parts heuristic engines_precompiled engines_runtime_compiled)
endif()
foreach(part ${parts})
  target_link_libraries(fake_cudnn PUBLIC ${cudnn_dir}/libcudnn_${part}.so.9)
endforeach()
target_link_options(fake_cudnn PRIVATE LINKER:--no-as-needed
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/client/preload/shim/shim.map)
target_compile_definitions(fake_cudnn PRIVATE
  TUNERD_DEVICE_PROPERTIES="${PROJECT_SOURCE_DIR}/tests/dnn/h200-device-properties.json")
set_target_properties(fake_cudnn PROPERTIES OUTPUT_NAME cudnn SOVERSION 9)

add_library(fake_torch MODULE torch.cc torch_graph.cc torch_legacy.cc)
target_link_libraries(fake_torch PRIVATE fake_cudnn)
add_library(fake_framework MODULE cudnn_stubs.cc torch.cc torch_graph.cc torch_legacy.cc)
target_link_libraries(fake_framework PRIVATE fake_cudnn)
target_link_options(fake_framework PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cudnn_stubs.map)

tunerd_program(fake_python SOURCES python.cc DEPS ${CMAKE_DL_LIBS})
add_dependencies(fake_python fake_framework fake_torch)
