# Finds the libraries. Sets TUNERD_HAVE_CUDA if the GPU parts can be built.
# Each minimum version, here and in the folders, is Debian 12's: the oldest tested.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
# Abseil's package accepts a request for its own version only.
find_package(absl REQUIRED)
if(absl_VERSION VERSION_LESS 20220623)
  message(FATAL_ERROR "Abseil 20220623 or later is needed, but ${absl_DIR} has ${absl_VERSION}")
endif()
# Recent releases need their own CMake packages: FindProtobuf does not know what
# Protobuf needs of Abseil, and pkg-config takes minutes over gRPC's dependencies.
# Debian's Protobuf 3.21 has no such package.
find_package(Protobuf CONFIG QUIET)
if(Protobuf_FOUND AND Protobuf_VERSION VERSION_GREATER_EQUAL 3.21)
  find_package(gRPC 1.51 CONFIG REQUIRED)
  # They deprecate calls whose replacements the oldest releases lack.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-deprecated-declarations>)
else()
  find_package(Protobuf 3.21 REQUIRED)
  pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++>=1.51)
  add_library(gRPC::grpc++ ALIAS PkgConfig::GRPC)
endif()
find_package(SQLite3 3.40 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
find_package(spdlog 1.10 REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
# Headers only, so the libraries that jobs load gain no dependency from it.
pkg_check_modules(RAPIDJSON REQUIRED IMPORTED_TARGET RapidJSON>=1.1)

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
  # Machine code serves all GPUs of one major version. Any other GPU gets the PTX
  # of 9.0, which its driver must first compile, and a driver older than the
  # toolkit cannot.
  set(architectures 75-real 80-real 90)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known
                  COMMAND_ERROR_IS_FATAL ANY)
  foreach(blackwell 100 120)
    if(known MATCHES "sm_${blackwell}\n")
      list(APPEND architectures ${blackwell}-real)
    endif()
  endforeach()
  if(TUNERD_SANITIZE)
    set(architectures 75-virtual)  # The quickest to build, and every GPU runs it.
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "GPUs to compile for")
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
