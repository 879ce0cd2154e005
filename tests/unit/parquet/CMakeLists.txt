puku_unit_tests(puku_lake)

# tests/cluster/test_parquet.py has other readers check the files that this writes.
add_executable(parquet_sample program/main.c)
target_link_libraries(parquet_sample PRIVATE parquet_test_helpers)
set_target_properties(parquet_sample PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
