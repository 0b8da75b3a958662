if(NOT TUNERD_HAVE_CUDA)
  return()
endif()

tunerd_program(tunerd-example-train
  SOURCES train.cc
  DEPS tunerd::client cudnn_headers ${CUDNN_LIBRARY} CUDA::cudart_static)
