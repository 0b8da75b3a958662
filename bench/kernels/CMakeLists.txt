if(NOT TUNERD_HAVE_CUDA)
  return()
endif()

tunerd_program(tunerd-kernel-bench
  SOURCES main.cc pick_timer.cc roofline.cc tuning.cc
  DEPS tunerd_connection tunerd_gpu tunerd_host tunerd_search CLI11::CLI11)
