cmake_minimum_required(VERSION 3.25)
project(tunerd VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A per-GPU daemon that tunes cuDNN's convolutions")

option(TUNERD_CUDA "Build the parts that need CUDA and cuDNN, if they are found" ON)
option(TUNERD_TESTS "Build the tests and benchmarks" ON)
option(TUNERD_WERROR "Treat compiler warnings as errors" OFF)
set(TUNERD_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(Toolchain)
include(Dependencies)
include(Targets)

# One target a folder, lowest layer first, so that the linker holds the layering.
foreach(folder base proto conv host dnn rewrite cache tuner server client examples)
  add_subdirectory(${folder})
endforeach()
include(Packaging)
if(TUNERD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
