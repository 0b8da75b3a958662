# A program and libraries that depend on how dlsym behaves. They replace malloc,
# so they cannot have a sanitizer.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_CXX_VISIBILITY_PRESET default)
add_compile_options(-fno-exceptions -fno-sanitize=all)
add_link_options(-fno-sanitize=all)
include_directories(${PROJECT_SOURCE_DIR})
link_libraries(${CMAKE_DL_LIBS})

foreach(name inner outer)
  add_library(${name}_hook SHARED hook.cc)
  target_compile_definitions(${name}_hook PRIVATE HOOK_NAME="${name}")
endforeach()
add_library(dlsym_hook MODULE dlsym_hook.cc)
add_library(lookups_plugin MODULE plugin.cc)

tunerd_program(lookups SOURCES main.cc DEPS inner_hook cudnn_headers)
set_target_properties(lookups PROPERTIES ENABLE_EXPORTS ON)
target_link_options(lookups PRIVATE LINKER:--no-as-needed)
add_dependencies(lookups dlsym_hook lookups_plugin outer_hook)
