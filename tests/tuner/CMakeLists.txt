tunerd_library(fake_gpu SOURCES fake_gpu.cc DEPS tunerd_conv)

tunerd_test(tuner
  SOURCES duel_test.cc explore_test.cc fault_test.cc reference_test.cc replay_test.cc
          sweep_test.cc verifier_test.cc
  DEPS tunerd_fake_gpu tunerd_replay tunerd_search tunerd_verifier)

if(TUNERD_HAVE_CUDA)
  tunerd_test(worker_gpu GPU SOURCES gpu_test.cc DEPS tunerd_gpu tunerd_host tunerd_search)
endif()
