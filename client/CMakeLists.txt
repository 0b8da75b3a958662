tunerd_library(connection SOURCES connection.cc DEPS tunerd_host tunerd_proto_grpc)

tunerd_add_folder(ctl)
