tunerd_library(base
  SOURCES clock.cc release.cc text.cc units.cc
  DEPS absl::status absl::statusor absl::strings absl::str_format absl::time
       absl::synchronization absl::flat_hash_map absl::flat_hash_set absl::cleanup
       Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(tunerd_base PRIVATE PkgConfig::RAPIDJSON)
target_include_directories(tunerd_base PUBLIC ${PROJECT_SOURCE_DIR})
set_source_files_properties(release.cc PROPERTIES
                            COMPILE_DEFINITIONS TUNERD_RELEASE="${PROJECT_VERSION}")
