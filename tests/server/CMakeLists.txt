tunerd_program(scripted_worker
  SOURCES scripted_worker.cc
  DEPS tunerd_fake_gpu tunerd_host tunerd_protocol)

tunerd_library(test_daemon SOURCES daemon.cc DEPS tunerd_connection tunerd_test_machine)
add_dependencies(tunerd_test_daemon tunerd tunerd-replay-worker scripted_worker)

tunerd_test(server
  SOURCES admin_test.cc calls.cc decide_test.cc decision_test.cc neighbour_test.cc pacing_test.cc
          process_test.cc queue_test.cc services_test.cc sharing_test.cc storage_test.cc
          drain_test.cc redis.cc remote_test.cc tier_test.cc worker_test.cc
  DEPS tunerd_server tunerd_test_daemon SQLite::SQLite3)
