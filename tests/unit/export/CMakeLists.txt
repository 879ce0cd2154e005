puku_unit_tests(outsider)
