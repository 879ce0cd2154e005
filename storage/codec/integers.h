/* integers.h: a sequence of 1 to BLOCK_ROWS 64-bit integers, in whichever encoding suits it. Every
 * type is reduced to such sequences, so each encoding is written once. After a byte that names it:
 *
 *     PACKED       the values                                  (each part is packed: see packed.h)
 *     DELTA        every 16th value | each value less the one before
 *     RUNS         per 64 rows: a bit where a run starts (u64), the runs before (u16) | run values
 *     DICTIONARY   entry count (u16) | entries | for each row, the index of its entry
 *
 * None needs more than a bounded few loads to give one value. That is why deltas restart, and why
 * runs are marked in a bitmap, not listed: a row's run is a population count.
 *
 * Threads: any. */
#pragma once

#include "storage/codec/kernels.h"

enum integer_encoding { INTEGERS_PACKED, INTEGERS_DELTA, INTEGERS_RUNS, INTEGERS_DICTIONARY };

enum {
    INTEGERS_RESTART_ROWS = 16,
    INTEGERS_RUN_MARK_SIZE = sizeof(uint64_t) + sizeof(uint16_t),
    INTEGERS_DICTIONARY_MAX = 256,
};

/* A view of encoded bytes. Once integers_read accepts them, no call can reach outside them. */
struct integers {
    enum integer_encoding encoding;
    uint16_t count, table_count;
    struct packed rows;  /* One per row: values, deltas or indexes. Unused by RUNS. */
    struct packed table; /* Restart values, run values or entries. Unused by PACKED. */
    const uint8_t *run_marks;
};

/* Borrows the reader's bytes, which need CODEC_PADDING. Any fault sets overrun. */
void integers_read(struct reader *in, size_t count, struct integers *out);

void integers_decode(const struct integers *integers, int64_t *out); /* Room for BLOCK_ROWS. */
/* Stores the picks, which may come in any order, as kernels->narrow would. */
void integers_pick_as(const struct integers *integers, const struct picks *picks,
                      enum physical physical, void *out);
int64_t integers_fetch(const struct integers *integers, size_t row); /* Use integers_get. */

static inline void integers_pick(const struct integers *integers, const struct picks *picks,
                                 int64_t *out) {
    integers_pick_as(integers, picks, PHYS_I64, out);
}

static inline int64_t integers_get(const struct integers *integers, size_t row) {
    if (integers->encoding == INTEGERS_PACKED) return packed_get(&integers->rows, row);
    return integers_fetch(integers, row);
}

/* Starts loading what integers_get will need. Harmless on a zeroed sequence. */
static inline void integers_prefetch(const struct integers *integers, size_t row) {
    if (integers->rows.codes)
        __builtin_prefetch(integers->rows.codes + row * integers->rows.width / 8);
    if (integers->encoding == INTEGERS_PACKED) return;
    __builtin_prefetch(integers->table.codes);
    __builtin_prefetch(integers->run_marks);
}

/* These remove rows from selection. The first keeps those whose value is in wanted, and needs all
 * values below BLOCK_ROWS. The second, for RUNS and DICTIONARY, those whose place in table is. */
void integers_keep_values(const struct integers *integers, const struct selection *wanted,
                          struct selection *selection);
void integers_keep_entries(const struct integers *integers, const struct selection *wanted,
                           struct selection *selection);
