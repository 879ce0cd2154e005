"""The work that the stores are given. Each module yields the figures of some rows."""
