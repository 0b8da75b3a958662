# The kernels become an image in a C array, which the driver loads. Compiled as
# host code they would bring a CUDA runtime into every job.
set(targets "")
foreach(architecture ${CMAKE_CUDA_ARCHITECTURES})
  string(REGEX MATCH "^[0-9]+" number ${architecture})
  if(NOT architecture MATCHES -virtual)
    list(APPEND targets -gencode arch=compute_${number},code=sm_${number})
  endif()
  if(NOT architecture MATCHES -real)
    list(APPEND targets -gencode arch=compute_${number},code=compute_${number})
  endif()
endforeach()
add_custom_command(
  OUTPUT kernels.c
  COMMAND ${CMAKE_CUDA_COMPILER} -std=c++17 -I ${PROJECT_SOURCE_DIR} ${targets} -fatbin
          -Xfatbin -compress-all -MD -MF kernels.d -MT kernels.c -o kernels.fatbin
          ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu
  COMMAND ${CUDAToolkit_BIN_DIR}/bin2c --const --type longlong --name tunerd_copy_kernels
          kernels.fatbin > kernels.c
  DEPENDS kernels.cu
  DEPFILE kernels.d
  BYPRODUCTS kernels.fatbin)
set_source_files_properties(kernels.c PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

tunerd_library(executor SOURCES copier.cc executor.cc kernels.c DEPS tunerd_dnn tunerd_rewrite)
