tunerd_test(connection SOURCES connection_test.cc DEPS tunerd_connection)
tunerd_test(doctor SOURCES doctor_test.cc PROGRAMS tunerctl
  DEPS tunerd_cache tunerd_proto_grpc tunerd_test_machine)

tunerd_test(advisor SOURCES advisor_parts_test.cc advisor_test.cc
  DEPS tunerd_advisor tunerd_test_daemon)

if(TUNERD_HAVE_CUDA)
  include(Library.cmake)
endif()

add_subdirectory(ctl)
