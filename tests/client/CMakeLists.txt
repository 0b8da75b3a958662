tunerd_test(connection SOURCES connection_test.cc DEPS tunerd_connection)
tunerd_test(doctor SOURCES doctor_test.cc PROGRAMS tunerctl
  DEPS tunerd_cache tunerd_proto_grpc tunerd_test_machine)

tunerd_add_folder(ctl)
