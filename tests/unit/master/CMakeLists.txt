puku_unit_tests(puku_master puku_sim)
