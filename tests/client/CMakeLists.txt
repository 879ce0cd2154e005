# These need a cluster, so tests/cluster runs them. They see only the shared library.
foreach(program api_test order_test alter_test scan_test resume_test aggregate_test lookup_test
        arrow_test merge_test changes_test evolve_test transaction_test)
    add_executable(libpuku_${program} ${program}.c fixture.c)
    target_link_libraries(libpuku_${program} PRIVATE puku::puku PkgConfig::CMOCKA Threads::Threads)
endforeach()
