puku_unit_tests(puku_server puku_sim)
