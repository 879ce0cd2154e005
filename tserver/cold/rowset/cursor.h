/* cursor.h: reads one column of a lake's file, at any rows. It holds the pins of one row group's
 * chunk and dictionary, and of one page. Threads: one at a time. */
#pragma once

#include "tserver/cold/rowset/file.h"

/* What the cursors of one reader share. Zero but for the first two at first. */
struct visit {
    struct lake_rowset *file;
    /* It goes through the rows once: what it decodes is dropped when it moves on, and what it
     * fetches displaces nothing that has been used again. */
    bool in_passing;
    struct page *outline;
};

/* Good until the visit is paused. */
MUST_USE struct error *visit_outline(struct visit *visit, const struct outline **out);
void visit_pause(struct visit *visit); /* Also ends it, after its cursors. */

struct lake_cursor {
    struct visit *visit;
    const struct column *column;
    const struct company *company;
    size_t field; /* NO_FIELD if the file lacks the column. */

    /* The rows of each are those of the file, and none if nothing is pinned. */
    size_t group;
    uint32_t group_first, group_end;
    struct page *chunk, *dictionary;

    const struct stored_page *stored;
    uint32_t first, end;
    struct page *cells; /* Only once they are asked for. */
};

/* Borrows all three. */
MUST_USE struct error *lake_cursor_open(struct lake_cursor *cursor, struct visit *visit,
                                        const struct column *column, const struct company *company);
/* Both let go of its pins, and take a zeroed cursor. The second says that it will not be back. */
void lake_cursor_pause(struct lake_cursor *cursor);
void lake_cursor_close(struct lake_cursor *cursor);

/* These append to out, which has the column's type. Rows ascend. */
MUST_USE struct error *lake_cursor_read_range(struct lake_cursor *cursor, uint32_t first,
                                              size_t count, struct vector *out);
MUST_USE struct error *lake_cursor_read_rows(struct lake_cursor *cursor, const uint32_t *rows,
                                             size_t count, struct vector *out);

/* The rest is for a column that the file has. What it gives is good until the cursor moves. */

MUST_USE struct error *lake_cursor_cell(struct lake_cursor *cursor, uint32_t row, struct cell *out);
MUST_USE struct error *lake_cursor_seek(struct lake_cursor *cursor, uint32_t row);
/* Of the page that it is at, and of its chunk, as held_chunk.h makes them. */
MUST_USE struct error *lake_cursor_cells(struct lake_cursor *cursor, const struct vector **out);
MUST_USE struct error *lake_cursor_dictionary(struct lake_cursor *cursor,
                                              const struct vector **out);
