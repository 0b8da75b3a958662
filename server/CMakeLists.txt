pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-pull)

# All of the daemon but its sockets and its process, and so free of gRPC.
tunerd_library(server
  SOURCES backoff.cc core.cc deepener.cc denials.cc device.cc front_desk.cc identity.cc
          log.cc queue.cc requests.cc second_chance.cc sharing.cc stats.cc store.cc
          sweeper.cc wait.cc worker_process.cc
  DEPS tunerd_cache tunerd_host tunerd_protocol tunerd_remote tunerd_replay tunerd_search)
target_link_libraries(tunerd_server PRIVATE spdlog::spdlog)

tunerd_program(tunerd INSTALL
  SOURCES lifetime.cc main.cc metrics.cc options.cc rpc_server.cc socket_lock.cc
  DEPS tunerd_server tunerd_proto_grpc ${GRPC_REFLECTION} CLI11::CLI11
       PkgConfig::PROMETHEUS PkgConfig::SYSTEMD)
