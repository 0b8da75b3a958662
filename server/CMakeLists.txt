pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd>=252)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-pull>=1.0)

# The daemon without its sockets and its process. It does not depend on gRPC.
tunerd_library(server
  SOURCES daemon.cc
          common/log.cc common/stats.cc
          gpu/device.cc gpu/gpu_inventory.cc gpu/worker_process.cc
          rpc/admin_handler.cc rpc/requests.cc rpc/savings_handler.cc rpc/status_handler.cc
          rpc/tuner_handler.cc
          storage/denials.cc storage/local_storage.cc storage/remote_sync.cc storage/storage.cc
          sweeps/backoff.cc sweeps/deepener.cc sweeps/drain_controller.cc sweeps/log_line.cc
          sweeps/needs_sweep.cc
          sweeps/pending_call.cc sweeps/queue.cc sweeps/remeasure_throttle.cc sweeps/sweeper.cc
  DEPS tunerd_cache tunerd_host tunerd_protocol tunerd_remote tunerd_replay tunerd_rewrite
       tunerd_search)
target_link_libraries(tunerd_server PRIVATE spdlog::spdlog)

tunerd_program(tunerd INSTALL
  SOURCES lifetime.cc main.cc metrics.cc common/options.cc
          rpc/connection_table.cc rpc/listener.cc rpc/reactors.cc rpc/rpc_server.cc
          rpc/socket_lock.cc
  DEPS tunerd_server tunerd_proto_grpc ${GRPC_REFLECTION} CLI11::CLI11
       PkgConfig::PROMETHEUS PkgConfig::SYSTEMD)
