/* scanner.h: reads one snapshot of a tablet, in no particular order. What is applied, flushed,
 * compacted or expired after the scanner opens does not change its rows.
 * Threads: any, one at a time for each scanner. Only scanner_next blocks. */
#pragma once

#include "model/batch.h"
#include "storage/tablet.h"

#define SCAN_NO_LIMIT UINT64_MAX

struct scan_spec {
    const size_t *columns; /* Indexes into the tablet's schema. With none, rows are only counted. */
    size_t column_count;
    const struct predicate *predicates;
    size_t predicate_count;
    struct key_range keys; /* Of encoded primary keys. */
    /* The scan sees the entries below this timestamp that were applied when it opened, so wait for
     * them first. TIMESTAMP_NEVER reads the latest state. */
    uint64_t snapshot;
    uint64_t limit; /* The most rows to give, or SCAN_NO_LIMIT. */
};

struct scanner;

/* Copies spec and holds a reference to the tablet. A snapshot older than the tablet's history is
 * ERR_EXPIRED. */
MUST_USE struct error *scanner_open(struct tablet *tablet, const struct scan_spec *spec,
                                    struct scanner **out);
/* Blocks. Appends rows to a batch that was made for the spec's columns, until batch_size reaches
 * about target_bytes or some milliseconds of work are done; so it may append none and still set
 * *more. It passes the target by at most 8 MiB, or by one row if that is more.
 * After an error, drop the batch's rows and close the scanner. */
MUST_USE struct error *scanner_next(struct scanner *scanner, struct batch *batch,
                                    size_t target_bytes, bool *more);
void scanner_close(struct scanner *scanner); /* Lets NULL through. */
