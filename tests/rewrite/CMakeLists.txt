tunerd_library(test_cpu_executor SOURCES cpu_executor.cc random_rewrites.cc
  DEPS tunerd_rewrite tunerd_verifier)
# It runs every thread of the copy kernels, and the reference in full.
target_compile_options(tunerd_test_cpu_executor PRIVATE -O1)

tunerd_test(rewrite
  SOURCES carry_over_test.cc lowering_test.cc proposals_test.cc schedule_test.cc
  DEPS tunerd_test_cpu_executor)

if(TUNERD_HAVE_CUDA)
  tunerd_test(rewrite_gpu GPU SOURCES gpu_test.cc DEPS tunerd_gpu tunerd_test_cpu_executor)
endif()
