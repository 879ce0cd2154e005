puku_layer(model LINK puku_base)
