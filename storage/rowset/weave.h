/* weave.h: reads rows that are scattered over several rowsets, a column at a time. Each rowset is
 * asked once per column, for its rows in order, and the answers are then interleaved. Zero is an
 * empty weave. It borrows the rowsets. Threads: one at a time. */
#pragma once

#include "storage/rowset/cells.h"
#include "storage/rowset/merge.h"

enum { WEAVE_ROW_BYTES = 16 }; /* What it holds for each row, beside one column. */

struct stitch {
    uint32_t strand, row;
};

struct strand {
    struct rowset *rowset;
    uint32_t count, start;
    struct gathering *gathering; /* From the first column on, if the rowset prepares any. */
};

struct weave {
    bool reads_once; /* For the owner to set: what it reads need not stay in the block cache. */
    VEC(struct strand) strands;  /* One for each rowset. */
    VEC(struct stitch) stitches; /* One for each row, as added. */
    struct rowset *last_rowset;
    uint32_t last_strand;
    uint32_t hints[64]; /* By number, for weave_add_from: the strand that it last stood for. */
    bool interleaved;   /* Some rowset's rows are not side by side. */
    /* With the rows grouped by strand: their numbers, and where each stitch is among them. */
    VEC(uint32_t) rows, places;
    struct vector grouped;
};

void weave_switch_strand(struct weave *weave, struct rowset *rowset);

/* Rows must come in key order. */
static inline void weave_add(struct weave *weave, struct rowset *rowset, uint32_t row) {
    if (rowset != weave->last_rowset) weave_switch_strand(weave, rowset);
    VEC_PUSH(&weave->stitches, (struct stitch){weave->last_strand, row});
}

/* The same for a caller that numbers its rowsets, which spares a search when many interleave. */
static inline void weave_add_from(struct weave *weave, size_t number, struct rowset *rowset,
                                  uint32_t row) {
    uint32_t *hint = &weave->hints[number % COUNT_OF(weave->hints)];
    if (LIKELY(*hint < weave->strands.count && weave->strands.items[*hint].rowset == rowset)) {
        weave->interleaved |= *hint != weave->last_strand;
        weave->last_rowset = rowset;
        weave->last_strand = *hint;
    }
    weave_add(weave, rowset, row);
    *hint = weave->last_strand;
}

void weave_add_rows(struct weave *weave, struct rowset *rowset, const uint32_t *rows, size_t count);
void weave_add_braid(struct weave *weave, const struct braided *braided);

/* These give the rows in the order added. Add no more until the weave is cleared. */
MUST_USE struct error *weave_gather(struct weave *weave, const struct column *column,
                                    struct vector *out);
MUST_USE struct error *weave_births(struct weave *weave, uint64_t *out);
void weave_clear(struct weave *weave); /* Keeps its memory. */
void weave_release(struct weave *weave);
