/* table_scan.h: one scan of a table, over all tablets that can hold a match. It gives every row
 * exactly once or ends in an error. A few tablets are read at once, each a bounded way ahead of
 * the consumer, and kept alive for as long as the consumer takes. Threads: the client's loop. */
#pragma once

#include "client/core/reply_batch.h"
#include "client/core/scan_spec.h"
#include "client/core/table.h"

struct table_scan;

/* Starts at once. Copies spec, and borrows table until closed. */
struct table_scan *table_scan_open(struct client_table *table, const struct table_scan_spec *spec);
/* Gives the caller the next batch, or NULL after the last. One call at a time. An error is final,
 * and every later call repeats it. */
void table_scan_next(struct table_scan *scan, struct reply_batch **out, done_fn *done, void *arg);
/* The timestamp of a snapshot, once a table_scan_next has succeeded; else 0. */
uint64_t table_scan_snapshot(const struct table_scan *scan);
/* No table_scan_next may be pending. Frees scan. */
void table_scan_close(struct table_scan *scan, done_fn *done, void *arg);
