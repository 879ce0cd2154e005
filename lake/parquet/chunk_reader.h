/* chunk_reader.h: reads one column of a row group, holding a page of it at a time. Rows are
 * counted from the start of the group. */
#pragma once

#include "lake/parquet/footer.h"
#include "lake/parquet/page_values.h"
#include "lake/parquet/window.h"

/* What the chunks of a file have in common. */
struct chunk_supply {
    struct parquet_source source;
    struct window window; /* Tried before a chunk's own. */
    struct page_tools tools;
};

struct chunk_reader {
    struct chunk_supply *supply;
    struct form form;
    struct chunk_extent extent; /* Empty if the file lacks the column. */
    size_t rows, read_ahead;
    struct window window;
    uint64_t next_page;
    struct vector dictionary;
    size_t widest_entry;

    /* The page that is held. */
    size_t first_row, end_row, widest;
    struct page_values page;
    size_t row, value; /* The next of each. */
};

void chunk_reader_init(struct chunk_reader *chunk, struct form form, struct chunk_supply *supply);
void chunk_reader_release(struct chunk_reader *chunk);
void chunk_reader_start(struct chunk_reader *chunk, struct chunk_extent extent, size_t rows,
                        size_t read_ahead);
/* Moves to a row of the group, and holds its page. */
MUST_USE struct error *chunk_reader_seek(struct chunk_reader *chunk, size_t row);
/* Appends the next rows to out, whose type may be wider. They must all be of the page that is held.
 */
MUST_USE struct error *chunk_reader_take(struct chunk_reader *chunk, size_t count,
                                         struct vector *out);
