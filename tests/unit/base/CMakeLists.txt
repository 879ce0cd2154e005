puku_unit_tests(puku_base)
