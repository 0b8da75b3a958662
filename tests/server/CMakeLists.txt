tunerd_program(scripted_worker
  SOURCES scripted_worker.cc
  DEPS tunerd_fake_gpu tunerd_host tunerd_protocol)

tunerd_library(test_daemon SOURCES daemon.cc DEPS tunerd_connection tunerd_test_machine)
add_dependencies(tunerd_test_daemon tunerd scripted_worker)

tunerd_test(server
  SOURCES calls.cc decide_test.cc
  DEPS tunerd_test_daemon)
