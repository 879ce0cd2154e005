"""A year of real flights, streamed through a local cluster: `make demo`."""
