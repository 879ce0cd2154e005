/* table.h: what the format keeps in a lake state's `own`, and in that of each file. It is all that
 * the metadata file and the next manifest list are made from, so neither is ever read back.
 *
 * A snapshot's sequence number is the number of its round, and its id is a hash of that. Each file
 * gets a serial number when it is committed. The manifests of one content and spec hold disjoint
 * runs of those, so the one that has a file is found without reading any.
 *
 * Threads: one at a time. */
#pragma once

#include "lake/iceberg/spec.h"

enum {
    MAX_SPECS = 8,      /* Each costs manifests of its own. */
    VERSIONS_KEPT = 16, /* Metadata files, the current one included. */
};

/* These numbers are Iceberg's. */
enum content { CONTENT_DATA, CONTENT_DELETES, CONTENT_COUNT };
enum entry_status { ENTRY_EXISTING, ENTRY_ADDED, ENTRY_DELETED, ENTRY_STATUS_COUNT };

enum operation { OPERATION_APPEND, OPERATION_OVERWRITE, OPERATION_DELETE, OPERATION_REPLACE };

struct tally {
    uint64_t files, rows, bytes;
};

struct snapshot {
    struct round round;
    uint64_t parent; /* Its round, or 0. */
    uint32_t schema_id;
    enum operation operation;
    struct tally added[CONTENT_COUNT], removed[CONTENT_COUNT], total[CONTENT_COUNT];
};

struct table_schema {
    uint32_t id;
    struct slice json;
};

struct manifest {
    enum content content;
    uint32_t spec_id;
    struct round round; /* These two name it. */
    uint64_t index;
    uint64_t bytes, checksum;
    uint64_t first_serial, last_serial;
    uint64_t oldest_round; /* Of its live files. */
    /* By status. Here bytes are those that the entries take. */
    struct tally entries[ENTRY_STATUS_COUNT];
    struct partition_value lowest, highest;
};

typedef VEC(struct manifest) manifest_list;

struct iceberg_table {
    uint64_t version; /* Of the metadata file. 0 before the first. */
    uint64_t round;   /* The one that made it. */
    uint64_t next_serial;
    uint32_t last_field_id, default_spec_id;
    VEC(uint64_t) versions_ms;        /* When the kept ones were made, oldest first. */
    VEC(struct table_schema) schemas; /* Those of the snapshots, oldest first. */
    VEC(struct spec) specs;           /* By id. The first is that of no partitions. */
    VEC(struct snapshot) snapshots;   /* Oldest first. */
    manifest_list manifests;          /* The last snapshot's: by content, spec and serial. */
};

/* The table borrows from the state. The caller releases it either way. */
MUST_USE struct error *iceberg_table_decode(const struct lake_state *state,
                                            struct iceberg_table *out);
void iceberg_table_encode(const struct iceberg_table *table, struct buffer *out);
void iceberg_table_release(struct iceberg_table *table);

int64_t snapshot_id_of(struct id table, uint64_t round); /* Positive. */

static inline int32_t spec_field_id(uint32_t spec_id) {
    return 999 + (int32_t)spec_id;
}

static inline uint64_t manifest_live_files(const struct manifest *manifest) {
    return manifest->entries[ENTRY_EXISTING].files + manifest->entries[ENTRY_ADDED].files;
}

/* A file's `own`. A delete file is in the partition of the file that it amends. */
struct filing {
    uint64_t serial;
    uint32_t spec_id;
    struct partition_value value;
};

struct slice filing_encode(const struct filing *filing, struct arena *arena);
MUST_USE struct error *filing_decode(const struct iceberg_table *table,
                                     const struct lake_file *file, struct filing *out);
