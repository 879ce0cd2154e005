add_library(outsider STATIC EXCLUDE_FROM_ALL hudi.c iceberg.c outsider.c view.c)
target_link_libraries(outsider PUBLIC puku_lake puku_sim)
