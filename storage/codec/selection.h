/* selection.h: which rows of one block a scan still wants. Filters only ever clear bits, so they
 * compose in any order. Threads: one at a time. */
#pragma once

#include "base/macros.h"

enum { BLOCK_ROWS = 1024, SELECTION_WORDS = BLOCK_ROWS / 64 };

/* Row i is bit i % 64 of word i / 64. Bits past the block's last row must be clear. */
struct selection {
    uint64_t words[SELECTION_WORDS];
};

/* The same as an ascending list, which is made once per block and serves every column. */
struct picks {
    size_t count;
    uint16_t rows[BLOCK_ROWS];
};

extern const struct picks ALL_PICKS; /* Of a full block. */

void selection_set_range(struct selection *selection, size_t begin,
                         size_t end); /* And no others. */
size_t selection_count(const struct selection *selection);
void selection_to_picks(const struct selection *selection, struct picks *out);
void picks_set_range(struct picks *picks, size_t begin, size_t end);
/* At least one, and each one more than the last? */
bool picks_are_adjacent(const struct picks *picks);
bool picks_are_all(const struct picks *picks, size_t count); /* Exactly 0 to count - 1? */

static inline bool selection_has(const struct selection *selection, size_t row) {
    return (selection->words[row / 64] >> (row % 64)) & 1;
}

static inline void selection_add(struct selection *selection, size_t row) {
    selection->words[row / 64] |= (uint64_t)1 << (row % 64);
}

static inline void selection_remove(struct selection *selection, size_t row) {
    selection->words[row / 64] &= ~((uint64_t)1 << (row % 64));
}

static inline bool selection_is_empty(const struct selection *selection) {
    uint64_t any = 0;
    for (size_t i = 0; i < SELECTION_WORDS; i++) any |= selection->words[i];
    return any == 0;
}
