tunerd_test(connection SOURCES rpc/connection_test.cc DEPS tunerd_connection)
tunerd_test(doctor SOURCES ctl/doctor/doctor_test.cc PROGRAMS tunerctl
  DEPS tunerd_cache tunerd_proto_grpc tunerd_test_machine)

tunerd_test(job
  SOURCES job/job_log_test.cc job/settings_test.cc job/wait_ledger_test.cc
  DEPS tunerd_job tunerd_test_machine)
tunerd_test(resolver
  SOURCES resolver/answer_cache_test.cc resolver/layer_cache_test.cc resolver/resolver_test.cc
  DEPS tunerd_resolver tunerd_test_daemon)

if(TUNERD_HAVE_CUDA)
  include(Library.cmake)
endif()

add_subdirectory(ctl)
