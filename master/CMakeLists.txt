puku_layer(master LINK puku_server)
