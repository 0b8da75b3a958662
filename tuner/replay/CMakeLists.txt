tunerd_library(replay SOURCES player.cc recorder.cc recording.cc DEPS tunerd_protocol)
tunerd_program(tunerd-replay-worker INSTALL SOURCES main.cc DEPS tunerd_replay)
