# Someone else's project, which knows tunerd only as installed.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(tunerd 0.1 REQUIRED)
add_executable(by_package main.cc)
target_link_libraries(by_package PRIVATE tunerd::client)

find_package(PkgConfig REQUIRED)
pkg_check_modules(TUNERD REQUIRED IMPORTED_TARGET tunerd)
add_executable(by_pkg_config main.cc)
target_link_libraries(by_pkg_config PRIVATE PkgConfig::TUNERD)
