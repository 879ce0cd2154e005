add_library(simulation_checker STATIC checker.c history.c)
target_link_libraries(simulation_checker PUBLIC puku_model)

add_executable(simulation_checker_test checker_test.c)
target_link_libraries(simulation_checker_test PRIVATE simulation_checker PkgConfig::CMOCKA)
set_target_properties(simulation_checker_test PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME simulation_checker_test COMMAND simulation_checker_test)
set_tests_properties(simulation_checker_test PROPERTIES LABELS unit)

add_executable(puku-sim alterer.c cluster.c faults.c main.c probes.c reader.c resizer.c rows.c
                        run.c trial.c worker.c)
target_link_libraries(puku-sim PRIVATE simulation_checker puku_master puku_tserver puku_client_core
                                       puku_sim)
foreach(probed wal_open raft_host_open raft_host_remove raft_group_open rpc_channel_call
               store_new tablet_apply tablet_alter)
    target_link_options(puku-sim PRIVATE LINKER:--wrap=${probed})
endforeach()

# These once found a bug. A seed takes another course when the code changes, so each bug has a unit
# test or a check of its own as well.
set(once_failed 24 69 92 152 209)
add_test(NAME simulation COMMAND puku-sim --coverage 1-15 ${once_failed})
set_tests_properties(simulation PROPERTIES TIMEOUT 900 LABELS simulation)
