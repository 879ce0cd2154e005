puku_unit_tests(puku_model)
