# Finds the libraries. Sets TUNERD_HAVE_CUDA if the GPU parts can be built.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl REQUIRED)
find_package(Protobuf REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)
# Headers only, so the libraries that jobs load gain no dependency from it.
pkg_check_modules(RAPIDJSON REQUIRED IMPORTED_TARGET RapidJSON)

set(TUNERD_HAVE_CUDA OFF)
if(TUNERD_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc
               HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(TUNERD_CUDA AND CMAKE_CUDA_COMPILER)
  cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH cuda_bin)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h
            HINTS ${CUDNN_ROOT} ENV CUDNN_ROOT ${cuda_bin}/.. PATH_SUFFIXES include)
  if(CUDNN_INCLUDE_DIR)
    set(TUNERD_HAVE_CUDA ON)
  endif()
endif()

if(TUNERD_HAVE_CUDA)
  # Our kernels only fill and check tensors, so newer GPUs can do with PTX.
  set(CMAKE_CUDA_ARCHITECTURES 75 80-real 90 CACHE STRING "GPUs to compile for")
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)

  # The headers alone: tunerd loads cuDNN at run time.
  add_library(cudnn_headers INTERFACE)
  target_include_directories(cudnn_headers SYSTEM INTERFACE
                             ${CUDNN_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  # For the example and the tests, which call cuDNN as any program would.
  find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 NAMES_PER_DIR
               HINTS ${CUDNN_INCLUDE_DIR}/.. PATH_SUFFIXES lib lib64 REQUIRED)
else()
  message(STATUS "Skipping tunerd-worker, the client library and its example: they need "
                 "the CUDA Toolkit 12 or 13 (https://developer.nvidia.com/cuda-downloads; "
                 "set CUDA_HOME) and cuDNN 9 (https://developer.nvidia.com/cudnn; set CUDNN_ROOT)")
endif()
