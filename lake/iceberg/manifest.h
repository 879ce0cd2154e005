/* manifest.h: the Avro files between a snapshot and its data: manifests, and their list.
 * Threads: one at a time. */
#pragma once

#include "lake/iceberg/table.h"

/* It borrows what it points to. */
struct manifest_entry {
    enum entry_status status;
    uint64_t round;      /* The one that added the file. */
    struct slice path;   /* In full, as is the next. */
    struct slice target; /* Of a delete file: the data file. */
    struct partition_value partition;
    uint64_t rows, bytes;
    struct slice metrics;
};

typedef VEC(struct manifest_entry) entry_list;

/* These two are for the last snapshot of the table, which is that of the state's last round. */

/* Appends a manifest to out. Given its content and spec, fills in what its entries decide. */
void manifest_to_avro(const struct lake_state *state, const struct iceberg_table *table,
                      const entry_list *entries, struct manifest *manifest, struct buffer *out);
void manifest_list_write(const struct lake_state *state, const struct iceberg_table *table,
                         struct buffer *out);

/* Appends the entries of the live files as ENTRY_EXISTING. They borrow from file. */
MUST_USE struct error *manifest_from_avro(const struct iceberg_table *table,
                                          const struct manifest *manifest, struct slice file,
                                          entry_list *out);
