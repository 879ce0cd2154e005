pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# The other C tests run in one thread, so ThreadSanitizer would spend minutes on them for nothing.
set(threaded_tests "/(threads|contract|cache)_test\\.c$")

# puku_unit_tests(libraries...) makes a test program of each *_test.c in the current folder, named
# <folder>_<file>. The folder's other C files are helpers that all of them share.
function(puku_unit_tests)
    get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
    file(GLOB tests CONFIGURE_DEPENDS *_test.c)
    file(GLOB helpers CONFIGURE_DEPENDS *.c)
    list(FILTER helpers EXCLUDE REGEX "_test\\.c$")
    if(PUKU_SANITIZE STREQUAL thread)
        list(FILTER tests INCLUDE REGEX ${threaded_tests})
    endif()
    set(libraries ${ARGN} PkgConfig::CMOCKA)
    if(helpers)
        add_library(${folder}_test_helpers STATIC EXCLUDE_FROM_ALL ${helpers})
        target_link_libraries(${folder}_test_helpers PUBLIC ${libraries})
        set(libraries ${folder}_test_helpers)
    endif()
    foreach(test ${tests})
        get_filename_component(name ${test} NAME_WE)
        add_executable(${folder}_${name} ${test})
        target_link_libraries(${folder}_${name} PRIVATE ${libraries})
        set_target_properties(${folder}_${name} PROPERTIES
                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
        add_test(NAME ${folder}_${name} COMMAND ${folder}_${name}
                 WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
        set_tests_properties(${folder}_${name} PROPERTIES TIMEOUT 300 LABELS unit)
    endforeach()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS unit/*/CMakeLists.txt */CMakeLists.txt)
if(PUKU_SANITIZE STREQUAL thread)
    list(FILTER suites EXCLUDE REGEX "/(fuzz|simulation)/CMakeLists")
endif()
foreach(suite ${suites})
    get_filename_component(folder ${suite} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
