"""Transactions on real processes: kills at each step of a commit, and what they cost and free."""
