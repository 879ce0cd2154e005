pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)

# puku_tools is all that needs no cluster: flags, SQL, printing records, and reading files.
puku_layer(tools LINK puku_model PkgConfig::ZLIB PkgConfig::YAJL PkgConfig::YAML
           EXCLUDE "^(main\\.c|backup/|commands/|ingest/|lake/|migrate/|local/|control_shell/)")

add_library(puku_local STATIC local/child.c)
target_link_libraries(puku_local PUBLIC puku_tools puku_client)

add_library(puku_volunteering STATIC lake/volunteering.c)
target_link_libraries(puku_volunteering PUBLIC puku_client_core puku_lake)

# All of `puku ingest` but the files that need a cluster.
pkg_check_modules(RDKAFKA REQUIRED IMPORTED_TARGET rdkafka)
file(GLOB ingest_sources CONFIGURE_DEPENDS ingest/*.c)
list(FILTER ingest_sources EXCLUDE REGEX "/(job|recast|sink)\\.c$")
add_library(puku_ingest STATIC ${ingest_sources})
target_link_libraries(puku_ingest PUBLIC puku_tools puku_master PkgConfig::RDKAFKA)

add_subdirectory(backup)

file(GLOB commands CONFIGURE_DEPENDS commands/*.c migrate/*.c ingest/job.c ingest/recast.c
     ingest/sink.c)
add_executable(puku main.c ${commands})
target_link_libraries(puku PRIVATE puku_local puku_ingest puku_master puku_tserver puku_volunteering
                      puku_backup puku_curl)
install(TARGETS puku COMPONENT puku)

# A sanitizer brings its own allocator.
if(NOT PUKU_SANITIZE)
    pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)
    target_link_libraries(puku PRIVATE PkgConfig::JEMALLOC)
    set_source_files_properties(commands/resident.c PROPERTIES COMPILE_DEFINITIONS PUKU_JEMALLOC)
endif()

# Kudu's test harness runs a program named kudu. It lives off the PATH, where it shadows nothing.
file(GLOB shell_sources CONFIGURE_DEPENDS control_shell/*.c)
add_executable(control_shell ${shell_sources})
target_link_libraries(control_shell PRIVATE puku_local)
set_target_properties(control_shell PROPERTIES OUTPUT_NAME kudu
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/puku)
install(TARGETS control_shell DESTINATION libexec/puku COMPONENT puku)
