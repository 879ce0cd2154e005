/* split.h: divides a range of a tablet's keys into parts of about one size, for parallel scans.
 * Threads: any. */
#pragma once

#include "storage/tablet.h"

struct split_spec {
    struct schema *schema; /* One that the tablet has or had. */
    const size_t *columns; /* Those whose bytes count; NULL for the first column_count. */
    size_t column_count;
    struct key_range keys;
    uint64_t target_bytes;
};

struct part {
    struct key_range keys;
    uint64_t bytes; /* An estimate: as stored for flushed rows, as held for the others. */
};

struct parts {
    struct part *items;
    size_t count;
};

/* Blocks. Gives at least one part and at most about a thousand, from arena. They adjoin and cover
 * the spec's range, whose bounds they borrow, and each bound between them is the key of a row. */
MUST_USE struct error *tablet_split(struct tablet *tablet, const struct split_spec *spec,
                                    struct arena *arena, struct parts *out);
