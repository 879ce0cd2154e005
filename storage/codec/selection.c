#include "storage/codec/selection.h"

#include "storage/codec/kernels.h"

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
    for (size_t i = 0; i < end - begin; i++) picks->rows[i] = (uint16_t)(begin + i);
}

bool picks_are_all(const struct picks *picks, size_t count) {
    if (picks->count != count) return false;
    uint16_t differences = 0, expected = 0;
    for (size_t i = 0; i < count; i++) differences |= picks->rows[i] ^ expected++;
    return differences == 0;
}
