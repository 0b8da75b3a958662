pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-pull)

# All of the daemon but its sockets and its process, and so free of gRPC.
tunerd_library(server
  SOURCES sweeps/backoff.cc daemon.cc sweeps/deepener.cc storage/denials.cc gpu/device.cc rpc/tuner_handler.cc gpu/gpu_inventory.cc
          common/log.cc sweeps/queue.cc rpc/requests.cc sweeps/remeasure_throttle.cc storage/remote_sync.cc common/stats.cc storage/store.cc
          sweeps/sweeper.cc sweeps/wait.cc gpu/worker_process.cc
  DEPS tunerd_cache tunerd_host tunerd_protocol tunerd_remote tunerd_replay tunerd_search)
target_link_libraries(tunerd_server PRIVATE spdlog::spdlog)

tunerd_program(tunerd INSTALL
  SOURCES lifetime.cc main.cc metrics.cc common/options.cc rpc/rpc_server.cc rpc/socket_lock.cc
  DEPS tunerd_server tunerd_proto_grpc ${GRPC_REFLECTION} CLI11::CLI11
       PkgConfig::PROMETHEUS PkgConfig::SYSTEMD)
