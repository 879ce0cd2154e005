puku_unit_tests(puku_rpc puku_sim puku_curl)
