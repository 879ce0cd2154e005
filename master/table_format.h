/* table_format.h: the stored forms of a table and of a change to it, for the catalog's log and its
 * checkpoints. Threads: one at a time. */
#pragma once

#include "master/table.h"

void table_encode(const struct table *table, struct buffer *out);
MUST_USE struct error *table_decode(struct reader *in, struct table **out);

/* Its size follows what changes: neither the ranges that stay nor a schema that does are in it. */
void table_change_encode(const struct table *table, const struct table_change *change,
                         struct buffer *out);

/* A change that owns what it points to. Zero is empty. */
struct decoded_change {
    struct table_change change;
    struct arena arena; /* What the traits point to, but for the schema. */
};

/* table must be at the revision that the change was encoded for. Release out either way. */
MUST_USE struct error *table_change_decode(struct reader *in, const struct table *table,
                                           struct decoded_change *out);
/* Moves the change into the table, and leaves it empty. */
void table_change_apply(struct table *table, struct decoded_change *decoded);
void decoded_change_release(struct decoded_change *decoded);
