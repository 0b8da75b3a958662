if(NOT TUNERD_HAVE_CUDA)
  return()
endif()

tunerd_library(dnn
  SOURCES algorithms.cc context.cc descriptor.cc driver.cc engines.cc graph.cc legacy.cc
          library.cc plan.cc
  DEPS tunerd_conv tunerd_host cudnn_headers)
