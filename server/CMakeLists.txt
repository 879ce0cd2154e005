puku_layer(server LINK puku_raft puku_lake puku_rpc puku_storage)
