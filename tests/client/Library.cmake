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

add_subdirectory(fake)
add_subdirectory(lookups)
tunerd_library(test_rig SOURCES rig.cc
  DEPS tunerd_cache tunerd_executor tunerd_test_daemon fake_cudnn)
# These programs reach the fake libraries by dlopen alone.
target_link_options(tunerd_test_rig INTERFACE LINKER:--no-as-needed)
tunerd_test(client SOURCES client_test.cc DEPS tunerd_api tunerd_test_rig)
tunerd_test(preload
  SOURCES preload/preload_test.cc preload/rewrites_test.cc preload/sizes_test.cc
          preload/agent/shortlist_test.cc
  DEPS tunerd_agent tunerd_test_rig
  PROGRAMS fake_python tunerctl tunerd_preload)
tunerd_test(dlsym SOURCES preload/dlsym_test.cc preload/frameworks_test.cc
  DEPS tunerd_job tunerd_test_rig
  PROGRAMS fake_python lookups tunerd_preload)
target_compile_definitions(dlsym_test PRIVATE TUNERD_REAL_CUDNN="${CUDNN_LIBRARY}")
tunerd_test(client_gpu GPU
  SOURCES gpu_test.cc
  DEPS tunerd_api ${CUDNN_LIBRARY} CUDA::cudart_static
  PROGRAMS tunerd tunerd-example-train tunerd-worker)
