if(NOT TUNERD_HAVE_CUDA)
  return()
endif()

add_library(tunerd_kernels STATIC kernels.cu)
target_include_directories(tunerd_kernels PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tunerd_kernels PUBLIC CUDA::cudart_static)

tunerd_library(gpu
  SOURCES arena.cc catalog.cc compile_ahead.cc cuda_inspector.cc gpu_runner.cc handles.cc
          open_problem.cc stopwatch.cc
  DEPS tunerd_executor tunerd_kernels tunerd_verifier)
tunerd_program(tunerd-worker INSTALL SOURCES main.cc DEPS tunerd_gpu tunerd_protocol CLI11::CLI11)
