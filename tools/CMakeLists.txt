pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)

# puku_tools is all that needs no cluster: flags, SQL, values as text, and reading files.
puku_layer(tools LINK puku_model PkgConfig::ZLIB PkgConfig::YAJL EXCLUDE "^(main\\.c|commands/)")
