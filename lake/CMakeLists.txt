pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(EXPAT REQUIRED IMPORTED_TARGET expat)

puku_layer(lake LINK puku_model PkgConfig::ZSTD PkgConfig::JANSSON PkgConfig::EXPAT)
