tunerd_library(host
  SOURCES atomic_file.cc cuda_order.cc cudnn_install.cc environment.cc files.cc gpus.cc
          nvml.cc paths.cc spawn.cc subprocess.cc unix_socket.cc user_daemon.cc
  DEPS tunerd_base tunerd_proto)
