# libtunerd_client.so, with its CMake package and its pkg-config file.

# Tests link these objects, not the library: Protobuf aborts a process that holds
# two copies of one message's code.
add_library(tunerd_api OBJECT client.cc)
target_link_libraries(tunerd_api PUBLIC tunerd_checker)
target_include_directories(tunerd_api PUBLIC include)

add_library(tunerd_client SHARED)
add_library(tunerd::client ALIAS tunerd_client)
target_link_libraries(tunerd_client PRIVATE tunerd_api)
target_include_directories(tunerd_client PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(tunerd_client INTERFACE cxx_std_17)
tunerd_export_only(tunerd_client client.map)
set_target_properties(tunerd_client PROPERTIES
  EXPORT_NAME client VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tunerd)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(tunerd-config-version.cmake COMPATIBILITY SameMajorVersion)

# Relative paths, so that an installation can be moved.
file(RELATIVE_PATH prefix_from_pkgconfig
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX}/.)
file(RELATIVE_PATH includedir_from_prefix
     ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tunerd.pc.in tunerd.pc @ONLY)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME client)
install(TARGETS tunerd_client EXPORT tunerd)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT tunerd NAMESPACE tunerd:: FILE tunerd-config.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tunerd-config-version.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tunerd.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
unset(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME)
