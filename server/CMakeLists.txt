puku_layer(server LINK puku_raft puku_rpc)
