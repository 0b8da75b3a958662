tunerd_program(scripted_worker
  SOURCES scripted_worker.cc
  DEPS tunerd_fake_gpu tunerd_host tunerd_protocol)

tunerd_library(test_daemon SOURCES daemon.cc DEPS tunerd_connection tunerd_test_machine)
add_dependencies(tunerd_test_daemon tunerd tunerd-replay-worker scripted_worker)

tunerd_test(server
  SOURCES calls.cc process_test.cc gpu/worker_test.cc
          rpc/admin_test.cc rpc/decide_test.cc rpc/drain_test.cc rpc/listener_test.cc
          rpc/memory_test.cc rpc/nearest_test.cc rpc/rewrites_test.cc rpc/services_test.cc
          storage/remote_rewrites_test.cc storage/remote_sizes_test.cc
          storage/remote_test.cc storage/storage_test.cc
          sweeps/concurrency_test.cc sweeps/log_line_test.cc
          sweeps/needs_sweep_test.cc sweeps/neighbour_test.cc
          sweeps/pacing_test.cc sweeps/queue_test.cc sweeps/waiting_job_test.cc
  DEPS tunerd_resolver tunerd_server tunerd_test_daemon tunerd_test_redis SQLite::SQLite3)
