pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(EXPAT REQUIRED IMPORTED_TARGET expat)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)

puku_layer(lake LINK puku_model PkgConfig::ZSTD PkgConfig::ZLIB PkgConfig::LZ4 PkgConfig::JANSSON
           PkgConfig::EXPAT)

# gcc 12 vectorizes these files' loops only at -O3. Sanitized builds keep their own level.
if(NOT PUKU_SANITIZE)
    set(kernels cells chunk_writer deltas dictionary form held_chunk plain runs survey)
    list(TRANSFORM kernels REPLACE ".+" "parquet/\\0.c")
    set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -O3)
endif()
