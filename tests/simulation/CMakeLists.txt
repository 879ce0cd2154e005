add_library(simulation_checker STATIC books.c checker.c history.c)
target_link_libraries(simulation_checker PUBLIC puku_model)

add_executable(simulation_checker_test checker_test.c)
target_link_libraries(simulation_checker_test PRIVATE simulation_checker PkgConfig::CMOCKA)
set_target_properties(simulation_checker_test PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME simulation_checker_test COMMAND simulation_checker_test)
set_tests_properties(simulation_checker_test PROPERTIES LABELS unit)

set(sources alterer.c audit.c cluster.c emptier.c emptier_lake.c command.c export.c faults.c
            healing.c invariants.c lookup.c main.c
            operator.c probes.c reader.c resizer.c rounds.c rows.c run.c search.c store_faults.c
            trial.c warehouse.c worker.c wounds.c)
list(APPEND sources churner.c follower.c hourly.c mirror.c replayer.c)
list(APPEND sources cold_files.c cold_rest.c tiers.c)
list(APPEND sources bank.c deals.c inspector.c snipers.c teller.c)
add_executable(puku-sim ${sources})
target_link_libraries(puku-sim PRIVATE simulation_checker puku_master puku_tserver puku_client_core
                                       puku_sim puku_volunteering outsider)
if(NOT PUKU_SANITIZE)
    pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)
    target_link_libraries(puku-sim PRIVATE PkgConfig::JEMALLOC)
endif()
foreach(source cold_files.c healing.c invariants.c probes.c resizer.c rounds.c snipers.c)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    file(STRINGS ${source} wraps REGEX "^WRAP")
    string(REGEX MATCHALL "[a-z_]+" wraps "${wraps}")
    list(TRANSFORM wraps PREPEND LINKER:--wrap=)
    target_link_options(puku-sim PRIVATE ${wraps})
endforeach()

# A sanitizer makes a seed too slow for the suite to meet every event.
if(PUKU_SANITIZE)
    add_test(NAME simulation COMMAND puku-sim 1-60)
else()
    add_test(NAME simulation COMMAND puku-sim --coverage 1-500)
endif()
set_tests_properties(simulation PROPERTIES TIMEOUT 900 LABELS simulation)
