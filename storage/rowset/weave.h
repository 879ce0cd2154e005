/* weave.h: reads rows that are scattered over several rowsets, a column at a time. Each rowset is
 * asked once per column, for its rows in order, and the answers are then interleaved. Zero is an
 * empty weave. It borrows the rowsets. Threads: one at a time. */
#pragma once

#include "storage/rowset/rowset.h"

struct weave {
    VEC(struct strand) strands;
    VEC(struct stitch) stitches; /* One for each row, as added. */
    /* With the rows grouped by strand: their numbers, and where each stitch is among them. */
    VEC(uint32_t) rows, places;
    struct vector grouped;
};

void weave_add(struct weave *weave, struct rowset *rowset, uint32_t row); /* In key order. */
/* These give the rows in the order added. */
MUST_USE struct error *weave_gather(struct weave *weave, const struct column *column,
                                    struct vector *out);
MUST_USE struct error *weave_births(struct weave *weave, uint64_t *out);
void weave_clear(struct weave *weave); /* Keeps its memory. */
void weave_release(struct weave *weave);

/* Empties a vector, which may be zero, and readies it for the column. It keeps its memory. */
void vector_retype(struct vector *vector, const struct column *column);
/* vector_append for many cells, with the type looked at once. */
void vector_append_cells(struct vector *vector, const struct cell *cells, size_t count);

enum { CELL_RUN = 256 }; /* As many cells as a caller should line up at a time. */
