pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(EXPAT REQUIRED IMPORTED_TARGET expat)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)

puku_layer(lake LINK puku_model PkgConfig::ZSTD PkgConfig::ZLIB PkgConfig::LZ4 PkgConfig::JANSSON
           PkgConfig::EXPAT)
