/* tablet_copy.h: brings one tablet's image up to a timestamp. Threads: any. */
#pragma once

#include "client/api/handles.h"
#include "tools/backup/row_file.h"

/* Borrows all. */
struct tablet_copy {
    const struct archive *archive;
    struct file_namer *namer;
    const puku_table *table;
    uint64_t as_of;
    const atomic_bool *stopping;
    _Atomic uint64_t *rows_copied; /* Rises as it goes. */
};

/* How many rows the tablet now says that it had at the image's timestamp. That is the image's
 * count, unless the cluster has lost writes since. ERR_EXPIRED if that history is gone. */
MUST_USE struct error *tablet_recount(const struct tablet_copy *copy,
                                      const struct tablet_image *tablet, uint64_t *out);

/* Both leave the image as it was if they fail. */

/* Puts all its rows in the place of the image's files. */
MUST_USE struct error *tablet_copy_whole(const struct tablet_copy *copy,
                                         struct tablet_image *tablet);
/* Adds the rows that have changed since the image's timestamp, each once however often it did. If
 * that history is gone, this is ERR_EXPIRED. */
MUST_USE struct error *tablet_copy_changes(const struct tablet_copy *copy,
                                           struct tablet_image *tablet);
