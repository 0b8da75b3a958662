tunerd_library(protocol SOURCES protocol.cc DEPS tunerd_conv)
tunerd_library(search
  SOURCES conclusion.cc duel.cc explore.cc family.cc final.cc lab.cc race.cc ranking.cc survey.cc
          sweep.cc trial.cc
  DEPS tunerd_conv)

add_subdirectory(replay)
add_subdirectory(worker)
