pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)

# puku_tools is all that needs no cluster: flags, SQL, values as text, and reading files.
puku_layer(tools LINK puku_model PkgConfig::ZLIB PkgConfig::YAJL EXCLUDE "^(main\\.c|commands/)")

file(GLOB commands CONFIGURE_DEPENDS commands/*.c)
add_executable(puku main.c ${commands})
target_link_libraries(puku PRIVATE puku_tools puku_client puku_master puku_tserver)
install(TARGETS puku COMPONENT puku)

# A sanitizer brings its own allocator.
if(NOT PUKU_SANITIZE)
    pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)
    target_link_libraries(puku PRIVATE PkgConfig::JEMALLOC)
endif()
