if(NOT TUNERD_HAVE_CUDA)
  return()
endif()

tunerd_program(tunerd-copy-bench
  SOURCES copy_timer.cc main.cc
  DEPS tunerd_cache tunerd_gpu tunerd_search)
