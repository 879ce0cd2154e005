puku_layer(raft LINK puku_base PkgConfig::LZ4)
