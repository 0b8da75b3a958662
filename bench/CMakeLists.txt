tunerd_program(tunerd-hit-bench
  SOURCES hit_bench.cc
  DEPS tunerd_cache tunerd_replay tunerd_test_daemon CLI11::CLI11)
add_subdirectory(kernels)
add_subdirectory(copies)
