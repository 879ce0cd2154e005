puku_layer(tserver LINK puku_server puku_storage PkgConfig::LZ4)
