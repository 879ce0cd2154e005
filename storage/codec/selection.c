#include "storage/codec/selection.h"

#include "storage/codec/kernels.h"

#define ROWS_4(first) (first), (first) + 1, (first) + 2, (first) + 3
#define ROWS_16(first) ROWS_4(first), ROWS_4((first) + 4), ROWS_4((first) + 8), ROWS_4((first) + 12)
#define ROWS_64(n) ROWS_16(n), ROWS_16((n) + 16), ROWS_16((n) + 32), ROWS_16((n) + 48)
#define ROWS_256(n) ROWS_64(n), ROWS_64((n) + 64), ROWS_64((n) + 128), ROWS_64((n) + 192)

const struct picks ALL_PICKS = {BLOCK_ROWS,
                                {ROWS_256(0), ROWS_256(256), ROWS_256(512), ROWS_256(768)}};

/* The bits of one word that stand for rows below end. */
static uint64_t bits_below(size_t end, size_t word) {
    if (end <= word * 64) return 0;
    return end - word * 64 >= 64 ? UINT64_MAX : ((uint64_t)1 << (end % 64)) - 1;
}

void selection_set_range(struct selection *selection, size_t begin, size_t end) {
    if (end - begin == BLOCK_ROWS) {
        memset(selection, 0xff, sizeof *selection);
        return;
    }
    for (size_t i = 0; i < SELECTION_WORDS; i++)
        selection->words[i] = bits_below(end, i) & ~bits_below(begin, i);
}

size_t selection_count(const struct selection *selection) {
    return kernels->count(selection);
}

void selection_to_picks(const struct selection *selection, struct picks *out) {
    kernels->list(selection, out);
}

void picks_set_range(struct picks *picks, size_t begin, size_t end) {
    picks->count = end - begin;
    memcpy(picks->rows, ALL_PICKS.rows + begin, picks->count * sizeof *picks->rows);
}

bool picks_are_adjacent(const struct picks *picks) {
    size_t count = picks->count;
    if (count == 0 || picks->rows[0] + count - 1 != picks->rows[count - 1]) return false;
    return picks == &ALL_PICKS ||
           memcmp(picks->rows, ALL_PICKS.rows + picks->rows[0], count * sizeof *picks->rows) == 0;
}

bool picks_are_all(const struct picks *picks, size_t count) {
    return picks->count == count && picks_are_adjacent(picks) && picks->rows[0] == 0;
}
