puku_unit_tests(puku_client puku_sim)
