/* lookup.h: reads rows of a table by key. Each key is read at one moment between the start and the
 * end, from a confirmed leader. Threads: the client's loop. */
#pragma once

#include "client/core/scan_spec.h"
#include "client/core/table.h"
#include "model/batch.h"

#define TABLE_LOOKUP_MAX_BYTES GIB /* Of a result. */

struct table_lookup_key {
    struct slice encoded;
    bool is_impossible; /* No row can have it, so nobody is asked. */
};

struct table_lookup_spec {
    const size_t *columns; /* Distinct indexes into the schema that the table was opened with. */
    size_t column_count;
    const struct table_lookup_key *keys; /* In any order, and they may repeat. */
    size_t key_count;
};

/* The columns of the result: those chosen, each nullable, and last whether the key has a row. */
struct scan_columns table_lookup_columns(const struct table_lookup_spec *spec,
                                         const struct schema *opened, struct arena *arena);
/* Gives a row for each key, in their order, which is all NULL if the key has none. The caller
 * releases it. A result that would be too large is ERR_INVALID. */
void table_lookup(struct client_table *table, const struct table_lookup_spec *spec,
                  struct batch *out, done_fn *done, void *arg);
