# puku_archive is all that needs no cluster.
add_library(puku_archive STATIC archive.c blueprint.c claims.c crew.c manifest.c pruning.c
            row_file.c)
target_link_libraries(puku_archive PUBLIC puku_client puku_lake)

add_library(puku_backup OBJECT backup.c cut.c holds.c restore.c staging.c tablet_copy.c)
target_link_libraries(puku_backup PUBLIC puku_archive puku_tools)
