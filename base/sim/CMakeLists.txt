puku_layer(sim LINK puku_base)
