/* shelving.h: brings a table's manifests up to date, at a cost that follows what changed.
 *
 * Manifests of one content and spec stand on one shelf, oldest files first. New files go into a new
 * one at the end, and one that loses a file is written again. Going back from the end, each then
 * takes in the one before it unless that is over twice its size, or both would be too large:
 *
 *     [ 8 MiB ] [ 8 MiB ] [ 900 KiB ] [ 100 KiB ] [ 60 KiB ] + [ 40 KiB ]
 *     [ 8 MiB ] [ 8 MiB ] [ 900 KiB ] [ 200 KiB ]
 *
 * So a shelf has a logarithmic number of small manifests, and appending copies an entry a
 * logarithmic number of times. Threads: calls block. */
#pragma once

#include "lake/format.h"
#include "lake/iceberg/manifest.h"

/* A file that comes or goes. Of one that goes, the entry has only the status and the path. */
struct movement {
    enum content content;
    struct filing filing;
    struct manifest_entry entry;
};

typedef VEC(struct movement) movement_list;

/* Writes manifests, and discards those that they replace. The table then also borrows from the
 * arena of commit->after. New files have higher serial numbers than all others. Sorts movements. */
MUST_USE struct error *shelve(struct lake_commit *commit, struct iceberg_table *table,
                              movement_list *movements);
