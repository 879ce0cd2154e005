/* restore.h: makes new tables from their images.
 *
 * Each is filled under a name that says that it is unfinished, and gets its own only when all have
 * their rows. No table is ever changed or dropped but such a one. */
#pragma once

#include "tools/backup/archive.h"
#include "tools/backup/crew.h"
#include "tools/commands/remote.h"

struct restore_target {
    const struct table_image *image;
    const char *name;
};

/* Borrows all. */
struct restore_request {
    const struct remote *remote;
    const struct archive *archive;
    struct crew crew;
    const struct restore_target *targets;
    size_t count;
    int replicas; /* Zero: as many as each had, if the cluster has servers for them. */
    bool without_lake;
};

MUST_USE struct error *restore_run(const struct restore_request *request);
