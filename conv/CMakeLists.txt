tunerd_library(conv
  SOURCES key.cc names.cc problem.cc select.cc units.cc
  DEPS tunerd_base tunerd_proto)
