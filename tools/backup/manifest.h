/* manifest.h: all that one backup is. It names every file that its tables need, whichever backup
 * wrote that, so it depends on no other manifest. Threads: one at a time. */
#pragma once

#include "base/id.h"
#include "base/vec.h"
#include "client/core/description.h"

enum { MANIFEST_MAX_BYTES = GIB, STORED_FILE_MAX_BYTES = 256 * MIB };

/* A backup's id is its number in the upper half, and in the lower a random one that tells apart
 * those that began at once. None is zero. As text it is "000012-9f3a04c1". */
struct backup_text {
    char text[24];
};

struct backup_text backup_id_format(uint64_t id);
MUST_USE bool backup_id_parse(struct slice text, uint64_t *id);

static inline uint32_t backup_number(uint64_t id) {
    return (uint32_t)(id >> 32);
}

enum file_kind {
    FILE_OF_ROWS = 1,    /* Of a snapshot. */
    FILE_OF_UPSERTS = 2, /* Rows that take the place of any with their keys. */
    FILE_OF_DELETES = 3, /* Keys alone. */
};

struct stored_file {
    uint64_t backup, serial; /* Its name. */
    enum file_kind kind;
    uint32_t column_limit; /* Columns with this id or a higher one were added after it. */
    uint64_t rows, bytes, checksum;
};

/* To apply the files in order gives the tablet's rows. */
struct tablet_image {
    struct id id;
    uint64_t as_of; /* Zero if nothing has been copied. In a manifest, it is the manifest's. */
    uint64_t rows;
    VEC(struct stored_file) files;
};

/* Zero is empty. */
struct table_image {
    struct description *description;
    struct key_range *ranges; /* Ascending. */
    size_t range_count;
    struct tablet_image *tablets;
    size_t tablet_count;
    uint64_t parent; /* The backup that it goes on from, or 0 if all its rows were copied. */
    struct arena arena;
};

struct table_totals {
    uint64_t rows, bytes;
    uint64_t own_rows, own_bytes; /* In the files that the given backup wrote. */
};

struct table_totals table_image_totals(const struct table_image *table, uint64_t backup);
void table_image_encode(const struct table_image *table, struct buffer *out);
void table_image_release(struct table_image *table); /* Leaves it zero. */

static inline const char *table_image_name(const struct table_image *table) {
    return table->description->definition.name;
}

/* Zero is empty. One without tables is a tombstone: it keeps a backup that was given up from ever
 * completing, and its as_of is when that was. */
struct manifest {
    uint64_t id, as_of;
    VEC(struct table_image) tables;
};

void backup_manifest_encode(const struct manifest *manifest, struct buffer *out);
/* Trusts nothing. Damage is ERR_CORRUPT and a newer format ERR_UNSUPPORTED. Release out either way.
 */
MUST_USE struct error *backup_manifest_decode(struct slice bytes, struct manifest *out);
void backup_manifest_release(struct manifest *manifest);
