tunerd_library(protocol SOURCES protocol.cc DEPS tunerd_conv)
