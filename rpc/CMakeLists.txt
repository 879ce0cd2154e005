find_program(PROTOC_C protoc-c REQUIRED)

# The generated code is included as "rpc/proto/<name>.pb-c.h".
set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
file(GLOB protos CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} proto/*.proto)
list(TRANSFORM protos PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE proto_paths)
list(TRANSFORM protos REPLACE "(.+)\\.proto$" "${generated_dir}/\\1.pb-c.c" OUTPUT_VARIABLE sources)
list(TRANSFORM protos REPLACE "(.+)\\.proto$" "${generated_dir}/\\1.pb-c.h" OUTPUT_VARIABLE headers)
add_custom_command(OUTPUT ${sources} ${headers}
                   COMMAND ${PROTOC_C} --proto_path=. --c_out=${generated_dir} ${protos}
                   DEPENDS ${proto_paths}
                   WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                   COMMENT "Compiling the .proto files")

add_library(puku_proto STATIC ${sources})
target_include_directories(puku_proto PUBLIC ${generated_dir})
target_link_libraries(puku_proto PUBLIC PkgConfig::PROTOBUF_C)

if(PUKU_CLIENT_ONLY)
    puku_layer(rpc LINK puku_model puku_proto PkgConfig::OPENSSL EXCLUDE "^http")
else()
    find_library(HTTP_PARSER http_parser REQUIRED)
    puku_layer(rpc LINK puku_model puku_proto PkgConfig::OPENSSL ${HTTP_PARSER})
endif()
