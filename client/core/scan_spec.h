/* scan_spec.h: what a scan of a table asks for, and how that is put to a tablet. Threads: any. */
#pragma once

#include "client/core/description.h"
#include "model/aggregate/aggregation.h"

enum table_scan_mode {
    TABLE_SCAN_LATEST,
    TABLE_SCAN_SNAPSHOT_NOW, /* Above the clock of every leader involved. */
    TABLE_SCAN_SNAPSHOT_AT,
    TABLE_SCAN_YOUR_WRITES,
};

/* Columns are indexes into the schema that the table was opened with. */
struct table_scan_spec {
    const size_t *columns; /* Distinct. None only counts rows. */
    size_t column_count;
    const struct predicate *predicates;
    size_t predicate_count;
    struct key_range keys; /* Whole primary keys. */
    bool has_tablet;
    struct id tablet; /* The only one to read. */
    bool has_limit;
    uint64_t limit;
    enum table_scan_mode mode;
    uint64_t snapshot; /* For TABLE_SCAN_SNAPSHOT_AT. */
    /* With TABLE_SCAN_SNAPSHOT_NOW and no order: the scan goes over to the latest rows where those
     * are as good, or once the snapshot cannot be had. */
    bool settles_for_latest;
    bool ordered;         /* Each tablet by key. Needs a snapshot. */
    uint64_t diff_from;   /* Unless 0, only the changes since then. Needs ordered. */
    uint32_t batch_bytes; /* A hint for the size of a reply; 0 for the default. */
    /* Unless NULL, the scan gives its partial rows, and its inputs are the columns. Needs a
     * snapshot, and goes with neither an order nor a limit. */
    const struct aggregation *aggregation;
};

/* The more groups a server may gather for one reply, the fewer it sends twice. */
enum { SCAN_DEFAULT_BATCH_BYTES = MIB, SCAN_DEFAULT_GROUPS_BYTES = 8 * MIB };

struct table_scan_spec scan_spec_copy(const struct table_scan_spec *spec, struct arena *arena);

/* The columns of a scan's batches: those chosen, and last for a diff the flag of a deleted row;
 * or those of an aggregation's partial rows. */
struct scan_columns {
    const struct column *items;
    size_t count;
};

struct scan_columns scan_spec_columns(const struct table_scan_spec *spec,
                                      const struct schema *opened, struct arena *arena);
/* A BOOL of that name, with as many underscores after it as set it apart from the schema's. */
struct column scan_flag_column(const char *name, const struct schema *schema, struct arena *arena);

/* Fills all of a request but its tablet, under the names that the columns have in current, from
 * which it borrows. A column that has been dropped is ERR_MISMATCH. */
MUST_USE struct error *scan_spec_to_pb(const struct table_scan_spec *spec,
                                       const struct schema *opened,
                                       const struct description *current, struct arena *arena,
                                       Kudu__NewScan *out);
uint64_t scan_spec_features(const struct table_scan_spec *spec);
