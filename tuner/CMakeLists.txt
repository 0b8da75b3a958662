tunerd_library(protocol SOURCES protocol.cc DEPS tunerd_conv)
tunerd_library(search
  SOURCES search/conclusion.cc measure/paired_comparison.cc search/explore.cc search/launch_search.cc measure/finalists.cc measure/session.cc measure/race.cc measure/ranking.cc search/survey.cc
          search/sweep.cc measure/trial.cc
  DEPS tunerd_conv)

add_subdirectory(replay)
add_subdirectory(verify)
add_subdirectory(worker)
