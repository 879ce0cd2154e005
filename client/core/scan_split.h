/* scan_split.h: a scan as parts that can each be run alone. Threads: the client's loop. */
#pragma once

#include "client/core/scan_spec.h"
#include "client/core/table.h"

struct scan_part {
    struct id tablet;
    struct key_range keys;
    uint64_t bytes; /* On disk; 0 if not known. */
};

struct scan_parts {
    struct scan_part *items;
    size_t count;
    uint64_t snapshot; /* The spec's, or what TABLE_SCAN_SNAPSHOT_NOW came to. */
};

/* The parts hold each row of the scan once, and come from arena. With part_bytes of 0 each is a
 * whole tablet, as far as the scan reads it. */
void scan_split(struct client_table *table, const struct table_scan_spec *spec, uint64_t part_bytes,
                struct arena *arena, struct scan_parts *out, done_fn *done, void *arg);
