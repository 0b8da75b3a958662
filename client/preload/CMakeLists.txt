# The agent is part of libtunerd_client.so, not a library of its own, because a
# program may use both and Protobuf aborts on a second copy of a message's code.
tunerd_library(agent
  SOURCES agent/engine_list.cc agent/graph_answer.cc agent/graph_query.cc agent/recurrence.cc
          agent/search_query.cc agent/served_plan.cc agent/shadow_problem.cc agent/shortlist.cc
  DEPS tunerd_checker)
target_sources(tunerd_client PRIVATE agent/agent.cc)
target_link_libraries(tunerd_client PRIVATE tunerd_agent)

# The shim goes into every process of a job. It needs only the C library: the
# system's libstdc++ would displace a newer one that the job brings.
add_library(tunerd_preload SHARED
  shim/attributes.cc shim/backend_calls.cc shim/cudnn_lookup.cc shim/dlsym.cc
  shim/loader.cc shim/real.cc shim/search_calls.cc shim/shadow_descriptors.cc)
set_source_files_properties(shim/dlsym.cc PROPERTIES
  COMPILE_OPTIONS -fno-sanitize=all SKIP_UNITY_BUILD_INCLUSION ON)
target_link_options(tunerd_preload PRIVATE LINKER:-Bsymbolic-functions)
target_link_libraries(tunerd_preload PRIVATE cudnn_headers ${CMAKE_DL_LIBS})
target_include_directories(tunerd_preload PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(tunerd_preload PRIVATE -fno-exceptions)
target_compile_definitions(tunerd_preload PRIVATE
  TUNERD_RELEASE="${PROJECT_VERSION}"
  TUNERD_CLIENT_SONAME="$<TARGET_SONAME_FILE_NAME:tunerd_client>")
set_target_properties(tunerd_preload PROPERTIES CXX_VISIBILITY_PRESET default)
tunerd_export_only(tunerd_preload shim/shim.map)
add_dependencies(tunerd_preload tunerd_client)
install(TARGETS tunerd_preload)
