# Judging a result needs no CUDA, so it is tested everywhere.
tunerd_library(verifier SOURCES tolerance.cc verifier.cc DEPS tunerd_conv)
