tunerd_library(protocol SOURCES protocol.cc DEPS tunerd_conv)
tunerd_library(search
  SOURCES measure/finalists.cc measure/paired_comparison.cc measure/race.cc measure/ranking.cc
          measure/session.cc measure/top_up.cc measure/trial.cc measure/verified_ranking.cc
          search/explore.cc search/launch_search.cc search/survey.cc search/sweep.cc
  DEPS tunerd_conv)

add_subdirectory(replay)
add_subdirectory(verify)
add_subdirectory(worker)
