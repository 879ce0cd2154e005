/* staging.h: the table that a restore fills, from its creation until it has its name.
 * Threads: any, and one at a time for each table. */
#pragma once

#include "tools/backup/manifest.h"
#include "tools/commands/remote.h"

/* Set the first two, which are borrowed; the rest starts at zero. */
struct staging {
    const struct table_image *image;
    const char *name; /* That it is to get. */

    char *interim_name; /* Set while a table of that name may exist. */
    puku_table *table;
};

bool is_staging_name(const char *table_name);

/* Drops what earlier restores to the same name have left among those tables. */
MUST_USE struct error *staging_clear_way(const struct staging *staging, puku_client *client,
                                         const puku_names *tables);
/* It has the image's definition, but takes every write as it comes and exports nothing. */
MUST_USE struct error *staging_create(struct staging *staging, puku_client *client, int replicas);
/* Gives it its name and its other settings in one alter, and then those that make ranges. */
MUST_USE struct error *staging_publish(struct staging *staging, bool with_lake);
/* Drops it unless it has been published. */
void staging_release(struct staging *staging, puku_client *client);
