puku_layer(tserver LINK puku_server puku_storage puku_lake PkgConfig::LZ4)
