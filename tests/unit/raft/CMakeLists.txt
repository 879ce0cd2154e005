puku_unit_tests(puku_raft puku_sim)
