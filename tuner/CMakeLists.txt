tunerd_library(protocol SOURCES protocol.cc DEPS tunerd_conv)
tunerd_library(search
  SOURCES measure/finalists.cc measure/forecast.cc measure/paired_comparison.cc measure/race.cc
          measure/ranking.cc measure/rewrite_ranking.cc measure/session.cc measure/step_runner.cc
          measure/top_up.cc measure/trial.cc measure/verified_ranking.cc
          search/explore.cc search/launch_search.cc search/rewrite_search.cc search/survey.cc
          search/sweep.cc
  DEPS tunerd_rewrite)

add_subdirectory(replay)
add_subdirectory(verify)
add_subdirectory(worker)
