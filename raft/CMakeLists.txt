puku_layer(raft LINK puku_base)
