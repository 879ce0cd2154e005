puku_unit_tests(puku_lake puku_sim)
