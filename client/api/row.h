/* row.h: a row as its session sees it. */
#pragma once

#include "client/api/handles.h"
#include "client/api/value.h"

/* Where one column's value is kept. The string's memory is reused from row to row. */
struct row_slot {
    struct value_room fixed;
    struct buffer string;
    /* What the column takes as it is, worked out once for the setters' short cuts. */
    struct exact_range numbers; /* Empty unless the column is exact. */
    size_t ascii_limit;         /* ASCII below that length; 0 unless it holds strings. */
};

struct puku_row {
    puku_table *table;
    const struct schema *schema;
    struct cell *cells;
    struct row_slot *slots;
    puku_error *mistake;
};
