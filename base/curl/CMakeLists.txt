pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.86)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)

puku_layer(curl LINK puku_base PkgConfig::CURL PkgConfig::CRYPTO)
