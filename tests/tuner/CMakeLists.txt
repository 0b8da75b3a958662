tunerd_library(fake_gpu SOURCES fake_gpu.cc DEPS tunerd_conv)

tunerd_test(tuner
  SOURCES measure/paired_comparison_test.cc replay/released_recording_test.cc replay/replay_test.cc
          measure/forecast_test.cc search/explore_test.cc search/fault_test.cc
          search/rewrite_search_test.cc search/sweep_test.cc
          verify/reference_test.cc verify/verifier_test.cc
  DEPS tunerd_fake_gpu tunerd_replay tunerd_search tunerd_verifier)

if(TUNERD_HAVE_CUDA)
  tunerd_test(worker SOURCES worker/compile_ahead_test.cc DEPS tunerd_gpu)
  tunerd_test(worker_gpu GPU SOURCES worker/gpu_test.cc DEPS tunerd_gpu tunerd_host tunerd_search)
endif()
