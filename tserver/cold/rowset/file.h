/* file.h: the parts of a lake's file, by way of the block cache. Each call pins what it gives, and
 * on a loop gives only what is cached. Threads: any. */
#pragma once

#include "lake/parquet/footer.h"
#include "lake/parquet/held_chunk.h"
#include "storage/disk/page.h"
#include "tserver/cold/rowset/access.h"

#define NO_FIELD SIZE_MAX

struct lake_rowset {
    struct cold_rowset cold;
    struct lake_access *access;
    struct lake_place place;
    struct schema *schema; /* Only its key counts. */
    struct cached_file *cached;
    struct arena arena;
};

static inline struct lake_rowset *lake_rowset_of(struct rowset *rowset) {
    return CONTAINER_OF(rowset, struct lake_rowset, cold.rowset);
}

/* No key of a row group is outside these. They follow from the bounds of its columns. */
struct key_bounds {
    struct slice least, greatest;
    bool has_greatest;
};

struct outline {
    struct footer footer;
    struct key_bounds *keys; /* For each row group. */
};

size_t outline_field_of(const struct outline *outline, const struct column *column); /* NO_FIELD */

/* Columns that are likely to be read together, and so are worth fetching together. */
struct company {
    const struct column *columns;
    const size_t *indexes; /* Into columns. NULL for the first count of them. */
    size_t count;
    /* If not 0, and the chunk before the one that is missed is cached: also all that follow it,
     * within this many bytes. */
    size_t ahead_bytes;
};

/* One column of one row group. */
struct chunk_name {
    const struct outline *outline;
    size_t group, field;
};

bool lake_file_has_chunk(struct lake_rowset *file, struct chunk_name name); /* Cached. */

/* A struct outline. */
MUST_USE struct error *lake_file_pin_outline(struct lake_rowset *file, struct page **out);
/* A struct held_chunk. */
MUST_USE struct error *lake_file_pin_chunk(struct lake_rowset *file, struct chunk_name name,
                                           const struct company *company, bool in_passing,
                                           struct page **out);
/* A struct vector, as held_chunk.h makes it: of one of the chunk's pages, or of its dictionary. */
MUST_USE struct error *lake_file_pin_cells(struct lake_rowset *file, struct chunk_name name,
                                           const struct held_chunk *chunk,
                                           const struct stored_page *page, enum physical physical,
                                           bool in_passing, struct page **out);
/* ERR_UNAVAILABLE, unless the field can be read as the column. */
MUST_USE struct error *lake_file_check_field(struct lake_rowset *file,
                                             const struct outline *outline, size_t field,
                                             const struct column *column);
