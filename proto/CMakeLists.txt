# Compiles .proto files, named without their ending, with one of protoc's
# generators. Sets `generated` to the C++ files.
function(generate generator suffix)
  set(generated "")
  foreach(stem ${ARGN})
    set(out ${CMAKE_CURRENT_BINARY_DIR}/${stem}${suffix})
    add_custom_command(
      OUTPUT ${out}.cc ${out}.h
      COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR}
              --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}
              --${generator}_out=${CMAKE_CURRENT_BINARY_DIR}
              ${CMAKE_CURRENT_SOURCE_DIR}/${stem}.proto
      DEPENDS ${stem}.proto)
    list(APPEND generated ${out}.cc)
  endforeach()
  set_source_files_properties(${generated} PROPERTIES
                              COMPILE_OPTIONS -w SKIP_UNITY_BUILD_INCLUSION ON)
  return(PROPAGATE generated)
endfunction()

generate(cpp .pb tunerd/v1/problem tunerd/v1/recipe tunerd/v1/entry tunerd/v1/tuner
         tunerd/v1/admin tunerd/v1/export tunerd/v1/savings
         tunerd/worker/worker tunerd/worker/recording tunerd/job/job)
tunerd_library(proto SOURCES ${generated} DEPS protobuf::libprotobuf)
target_include_directories(tunerd_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})

# Apart, because gRPC's headers are slow to compile and few files need them.
generate(grpc .grpc.pb tunerd/v1/tuner tunerd/v1/admin)
tunerd_library(proto_grpc SOURCES ${generated} DEPS tunerd_proto gRPC::grpc++)

install(DIRECTORY tunerd/v1 DESTINATION ${CMAKE_INSTALL_DATADIR}/tunerd/proto/tunerd)
