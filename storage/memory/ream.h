/* ream.h: a rowset in memory for rows that arrive in key order. It keeps the sheets that they came
 * in, still packed, one after the other. Rows are then numbered in the order of both their keys and
 * their births, so it needs no B-tree, and to add a sheet is to copy it.
 *
 * Threads: as in versions.h. */
#pragma once

#include "model/sheet.h"
#include "storage/memory/versions.h"

/* A sheet with fewer takes about as much to describe as it would unpacked. */
enum { REAM_FEWEST_ROWS = 64 };

/* All rows of a sheet, whose keys are distinct and ascend. */
struct sorted_sheet {
    const struct sheet_column *columns; /* One for each of the schema's. */
    size_t count;
    const uint8_t *keys;         /* Encoded, end to end. */
    const uint32_t *key_offsets; /* Where each starts, from 0; then where the last ends. */
};

static inline struct slice sorted_sheet_key(const struct sorted_sheet *sheet, size_t row) {
    const uint32_t *offset = sheet->key_offsets + row;
    return slice_of(sheet->keys + offset[0], offset[1] - offset[0]);
}

/* These copy the sheet. A later one must lie above all keys so far. */
struct rowset *ream_new(struct schema *schema, struct budget *budget,
                        const struct sorted_sheet *sheet, uint64_t birth);
void ream_append(struct rowset *rowset, const struct sorted_sheet *sheet, uint64_t birth);
/* A ream of the same sheets, which it shares, born at that time and without deaths. Neither may
 * take more. */
struct rowset *ream_twin(struct rowset *rowset, uint64_t birth);
/* Fills in a field for every column of schema, which may be later than the ream's. Strings last as
 * long as the rowset, and other cells are put in spaces, of which there is one for each column. */
void ream_row(struct rowset *rowset, uint32_t row, const struct schema *schema,
              struct cell_space *spaces, struct field *out);
