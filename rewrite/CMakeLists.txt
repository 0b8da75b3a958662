tunerd_library(rewrite
  SOURCES carry_over.cc copy_launch.cc cost_model.cc lowering.cc proposals.cc schedule.cc
  DEPS tunerd_conv)

if(TUNERD_HAVE_CUDA)
  add_subdirectory(gpu)
endif()
