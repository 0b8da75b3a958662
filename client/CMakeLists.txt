tunerd_library(connection SOURCES connection.cc DEPS tunerd_host tunerd_proto_grpc)

tunerd_library(job_log SOURCES job_log.cc wait_ledger.cc DEPS tunerd_conv tunerd_host)
tunerd_library(advisor
  SOURCES advice.cc advisor.cc answer_memory.cc daemon_link.cc frozen.cc settings.cc
          size_limit.cc
  DEPS tunerd_connection tunerd_job_log)

# For a library that lives in other people's processes: it exports what the
# version script names, and is never unloaded, since it leaves threads behind.
function(tunerd_export_only target script)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  target_link_options(${target} PRIVATE LINKER:--version-script=${script},-z,nodelete)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

if(TUNERD_HAVE_CUDA)
  tunerd_library(trial
    SOURCES algorithm_trial.cc cudnn_workplace.cc plan_trial.cc requirement.cc trial.cc
    DEPS tunerd_advisor tunerd_dnn)
  include(Library.cmake)
  add_subdirectory(preload)
endif()

add_subdirectory(ctl)
