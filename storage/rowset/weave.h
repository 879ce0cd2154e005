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
    uint32_t count, first, last; /* Of its rows. */
    /* Once the rows are grouped: */
    bool is_range;        /* All from first to last are read, and not only its own. */
    uint32_t start, read; /* Where those that are read go among the weave's, and how many. */
    uint32_t listed;      /* Where its own are among the weave's rows, unless it is a range. */
    struct gathering *gathering; /* From the first column on, if the rowset prepares any. */
};

struct weave {
    bool reads_once; /* For the owner to set: what it reads need not stay in the block cache. */
    /* Likewise: it may read up to half as many rows again as it gives, where that is faster. */
    bool reads_ranges;
    VEC(struct strand) strands;  /* One for each rowset. */
    VEC(struct stitch) stitches; /* One for each row, as added. */
    struct rowset *last_rowset;
    uint32_t last_strand;
    uint32_t hints[64]; /* By number, for weave_add_from: the strand that it last stood for. */
    bool interleaved;   /* Some rowset's rows are not side by side. */
    /* With the rows grouped by strand: their numbers, and where each stitch is among those read. */
    VEC(uint32_t) rows, places;
    struct vector grouped;
};

void weave_switch_strand(struct weave *weave, struct rowset *rowset);

static inline void strand_extend(struct strand *strand, uint32_t first, uint32_t last,
                                 size_t count) {
    strand->first = strand->count ? strand->first : first;
    strand->last = last;
    strand->count += (uint32_t)count;
}

/* Rows must come in key order. */
static inline void weave_add(struct weave *weave, struct rowset *rowset, uint32_t row) {
    if (rowset != weave->last_rowset) weave_switch_strand(weave, rowset);
    strand_extend(&weave->strands.items[weave->last_strand], row, row, 1);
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
