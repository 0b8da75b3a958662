# Tests of the C++ library and the preload library.

set(flags "-isystem ${CUDNN_INCLUDE_DIR}")
foreach(folder ${CUDAToolkit_INCLUDE_DIRS})
  string(APPEND flags " -isystem ${folder}")
endforeach()
if(TUNERD_SANITIZE)
  string(APPEND flags " -fsanitize=${TUNERD_SANITIZE}")
endif()
add_test(NAME Installation.ServesAnotherProjectAfterItIsMoved
  COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR}/client
          -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/installation -DLIBDIR=${CMAKE_INSTALL_LIBDIR}
          -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${flags}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/install_test.cmake)
