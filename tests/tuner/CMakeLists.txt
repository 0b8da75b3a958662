tunerd_library(fake_gpu SOURCES fake_gpu.cc DEPS tunerd_conv)
