tunerd_library(connection
  SOURCES rpc/connection.cc rpc/freeze_watch.cc
  DEPS tunerd_host tunerd_proto_grpc)

tunerd_library(job
  SOURCES job/job_log.cc job/settings.cc job/wait_ledger.cc
  DEPS tunerd_conv tunerd_host)
tunerd_library(resolver
  SOURCES resolver/answer_cache.cc resolver/daemon_link.cc resolver/decisions.cc
          resolver/frozen.cc resolver/layer_cache.cc resolver/resolver.cc
  DEPS tunerd_connection tunerd_job tunerd_rewrite)

# For a library that lives in other people's processes: it exports what the
# version script names, and is never unloaded, since it leaves threads behind.
function(tunerd_export_only target script)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  target_link_options(${target} PRIVATE LINKER:--version-script=${script},-z,nodelete)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

if(TUNERD_HAVE_CUDA)
  tunerd_library(checker
    SOURCES cudnn/algorithm_checker.cc cudnn/cudnn_device.cc cudnn/kernel_checker.cc
            cudnn/plan_checker.cc cudnn/requirement.cc cudnn/rewrite_checker.cc
    DEPS tunerd_resolver tunerd_dnn tunerd_executor)
  include(Library.cmake)
  add_subdirectory(preload)
endif()

add_subdirectory(ctl)
