/* footer.h: what ends a file and says where everything in it is.
 *
 *     "PAR1"
 *     for each row group, a chunk for each field: its dictionary's page if any, then data pages
 *     the footer: a sealed FileMetaData with the schema, the row groups and their statistics
 *     the footer's size, in four bytes
 *     "PAR1"
 */
#pragma once

#include "lake/parquet/chunk_writer.h"
#include "lake/parquet/reader.h"
#include "lake/parquet/window.h"
#include "lake/parquet/writer.h"

#define PARQUET_MAGIC "PAR1"
enum { MAGIC_SIZE = 4, TRAILER_SIZE = 8 };

/* footer_put.c */

struct footer_draft {
    const struct parquet_field *fields;
    size_t field_count;
    struct parquet_options options;
    uint64_t rows;
    size_t group_count;
    struct buffer groups; /* Encoded. */
};

/* Adds a row group of finished chunks, which are stored in order from offset on. */
void footer_add_group(struct footer_draft *draft, const struct chunk_writer *chunks, uint64_t rows,
                      uint64_t offset);
void footer_put(struct buffer *out, const struct footer_draft *draft); /* With the trailer. */

/* footer_read.c */

struct chunk_extent {
    uint64_t offset, size;
};

/* What a footer says of some chosen fields. */
struct footer {
    uint64_t rows;
    struct parquet_field *fields; /* Only if all were chosen. They have no names. */
    size_t field_count;
    struct form *forms;
    VEC(struct parquet_group) groups;
    VEC(struct chunk_extent *)
    chunks; /* For each group, by field. Empty if the file lacks the field. */
    struct arena arena;
};

/* Blocks. Gives the footer's bytes, which lie in the window, and where in the file they start. */
MUST_USE struct error *footer_fetch(const struct parquet_source *source, struct window *window,
                                    struct slice *bytes, uint64_t *offset);
/* The footer's bytes start at `offset` of the file. The caller releases *out either way. */
MUST_USE struct error *footer_read(struct slice bytes, uint64_t offset,
                                   const struct parquet_field *fields, size_t field_count,
                                   struct footer *out);
/* The same for all the file's fields, in its order and each in the type that it is stored in. */
MUST_USE struct error *footer_read_all(struct slice bytes, uint64_t offset, struct footer *out);
void footer_release(struct footer *footer);
size_t footer_group_of(const struct footer *footer, uint64_t row);

/* The ids of the fields of Parquet's structs. */
enum {
    META_VERSION = 1,
    META_SCHEMA,
    META_ROWS,
    META_GROUPS,
    META_PROPERTIES,
    META_CREATED_BY,
    META_ORDERS
};
enum {
    ELEMENT_TYPE = 1,
    ELEMENT_LENGTH,
    ELEMENT_REPETITION,
    ELEMENT_NAME,
    ELEMENT_CHILDREN,
    ELEMENT_CONVERTED,
    ELEMENT_SCALE,
    ELEMENT_PRECISION,
    ELEMENT_ID,
    ELEMENT_LOGICAL
};
enum { GROUP_CHUNKS = 1, GROUP_UNCOMPRESSED, GROUP_ROWS, GROUP_OFFSET = 5, GROUP_COMPRESSED };
enum { CHUNK_OFFSET = 2, CHUNK_COLUMN };
enum {
    COLUMN_TYPE = 1,
    COLUMN_ENCODINGS,
    COLUMN_PATH,
    COLUMN_CODEC,
    COLUMN_ROWS,
    COLUMN_UNCOMPRESSED,
    COLUMN_COMPRESSED,
    COLUMN_DATA_OFFSET = 9,
    COLUMN_DICTIONARY_OFFSET = 11,
    COLUMN_STATISTICS,
    COLUMN_PAGE_COUNTS
};
enum {
    STATISTICS_NULLS = 3,
    STATISTICS_UPPER = 5,
    STATISTICS_LOWER,
    STATISTICS_UPPER_IS_EXACT,
    STATISTICS_LOWER_IS_EXACT,
    STATISTICS_NANS
};
