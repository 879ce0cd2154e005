#include "storage/codec/integers.h"

/* Validating */

static uint64_t run_starts(const struct integers *integers, size_t word) {
    return load_u64(integers->run_marks + word * INTEGERS_RUN_MARK_SIZE);
}

static size_t runs_before(const struct integers *integers, size_t word) {
    return load_u16(integers->run_marks + word * INTEGERS_RUN_MARK_SIZE + sizeof(uint64_t));
}

static void read_runs(struct reader *in, struct integers *out) {
    size_t words = DIV_CEIL((size_t)out->count, 64), runs = 0;
    out->run_marks = read_bytes(in, words * INTEGERS_RUN_MARK_SIZE).data;
    if (!out->run_marks) return;
    for (size_t word = 0; word < words; word++) {
        in->overrun |= runs_before(out, word) != runs;
        runs += (size_t)__builtin_popcountll(run_starts(out, word));
    }
    in->overrun |= !(run_starts(out, 0) & 1);
    out->table_count = (uint16_t)runs;
    out->table = packed_read(in, runs);
}

static void read_dictionary(struct reader *in, struct integers *out) {
    out->table_count = read_u16le(in);
    in->overrun |= out->table_count == 0 || out->table_count > INTEGERS_DICTIONARY_MAX;
    out->table = packed_read(in, out->table_count);
    out->rows = packed_read(in, out->count);
    in->overrun |= out->rows.base != 0 || out->rows.step != 1;
    if (in->overrun) return;
    struct selection listed;
    selection_set_range(&listed, 0, out->count);
    packed_filter(&out->rows, out->count, 0, out->table_count - 1, &listed);
    in->overrun |= selection_count(&listed) != out->count;
}

void integers_read(struct reader *in, size_t count, struct integers *out) {
    *out = (struct integers){.encoding = read_u8(in), .count = (uint16_t)count};
    switch (out->encoding) {
    case INTEGERS_PACKED: out->rows = packed_read(in, count); return;
    case INTEGERS_DELTA:
        out->table_count = DIV_CEIL(count, INTEGERS_RESTART_ROWS);
        out->table = packed_read(in, out->table_count);
        out->rows = packed_read(in, count);
        return;
    case INTEGERS_RUNS: read_runs(in, out); return;
    case INTEGERS_DICTIONARY: read_dictionary(in, out); return;
    }
    in->overrun = true;
}

/* Decoding */

static int64_t sum_from_restart(const struct integers *integers, size_t row) {
    size_t steps = row % INTEGERS_RESTART_ROWS;
    uint64_t codes = 0;
    for (size_t i = 0; i < steps; i++) codes += packed_code(&integers->rows, row - i);
    return (int64_t)((uint64_t)packed_get(&integers->table, row / INTEGERS_RESTART_ROWS) +
                     integers->rows.base * steps + integers->rows.step * codes);
}

static size_t run_of(const struct integers *integers, size_t row) {
    uint64_t up_to_row = run_starts(integers, row / 64) << (63 - row % 64);
    return runs_before(integers, row / 64) + (size_t)__builtin_popcountll(up_to_row) - 1;
}

int64_t integers_fetch(const struct integers *integers, size_t row) {
    if (integers->encoding == INTEGERS_DELTA) return sum_from_restart(integers, row);
    bool is_runs = integers->encoding == INTEGERS_RUNS;
    return packed_get(&integers->table,
                      is_runs ? run_of(integers, row) : packed_code(&integers->rows, row));
}

static inline void add_up_from(int64_t restart, size_t count, int64_t *deltas) {
    deltas[0] = restart;
    uint64_t sum = (uint64_t)restart;
    for (size_t i = 1; i < count; i++) deltas[i] = (int64_t)(sum += (uint64_t)deltas[i]);
}

static void add_up_deltas(const int64_t *restarts, size_t count, int64_t *deltas) {
    for (; count >= INTEGERS_RESTART_ROWS; count -= INTEGERS_RESTART_ROWS) {
        add_up_from(*restarts++, INTEGERS_RESTART_ROWS, deltas);
        deltas += INTEGERS_RESTART_ROWS;
    }
    if (count > 0) add_up_from(*restarts, count, deltas);
}

static void expand_runs(const struct integers *integers, int64_t *out) {
    int64_t values[1 + BLOCK_ROWS + 3]; /* By the count of runs that have started. */
    kernels->unpack(&integers->table, integers->table_count, values + 1);
    for (size_t word = 0; word * 64 < integers->count; word++)
        kernels->repeat(run_starts(integers, word), values + runs_before(integers, word),
                        out + word * 64);
}

void integers_decode(const struct integers *integers, int64_t *out) {
    if (integers->encoding == INTEGERS_RUNS) {
        expand_runs(integers, out);
        return;
    }
    int64_t table[INTEGERS_DICTIONARY_MAX];
    size_t count = integers->count;
    kernels->unpack(&integers->rows, count, out);
    if (integers->encoding == INTEGERS_PACKED) return;
    kernels->unpack(&integers->table, integers->table_count, table);
    if (integers->encoding == INTEGERS_DELTA)
        add_up_deltas(table, count, out);
    else
        for (size_t i = 0; i < count; i++) out[i] = table[out[i]];
}

/* For any encoding, by way of 64-bit values. */
static void pick_widely(const struct integers *integers, const struct picks *picks,
                        enum physical physical, void *out) {
    /* How many values can be decoded in bulk for the price of fetching one. */
    static const uint8_t fetch_cost[] = {[INTEGERS_PACKED] = 1,
                                         [INTEGERS_DELTA] = 24,
                                         [INTEGERS_RUNS] = 6,
                                         [INTEGERS_DICTIONARY] = 5};
    int64_t values[BLOCK_ROWS];
    size_t count = picks->count;
    if (count * fetch_cost[integers->encoding] < integers->count) {
        struct integers local = *integers; /* Cannot alias values, so it stays in registers. */
        if (local.encoding == INTEGERS_PACKED)
            for (size_t i = 0; i < count; i++) values[i] = packed_get(&local.rows, picks->rows[i]);
        else
            for (size_t i = 0; i < count; i++) values[i] = integers_fetch(integers, picks->rows[i]);
        kernels->narrow[physical](values, count, out);
        return;
    }
    integers_decode(integers, values);
    if (picks_are_adjacent(picks)) {
        kernels->narrow[physical](values + picks->rows[0], count, out);
    } else if (physical_width(physical) == sizeof *values) {
        kernels->pick[PHYS_I64](values, picks, out);
    } else {
        int64_t picked[BLOCK_ROWS];
        kernels->pick[PHYS_I64](values, picks, picked);
        kernels->narrow[physical](picked, count, out);
    }
}

void integers_pick_as(const struct integers *integers, const struct picks *picks,
                      enum physical physical, void *out) {
    const struct packed *rows = &integers->rows;
    bool is_narrow = rows->width <= 32 && rows->step <= UINT32_MAX;
    if (is_narrow && integers->encoding == INTEGERS_PACKED) {
        kernels->pick_packed[physical](rows, integers->count, picks, out);
    } else if (is_narrow && integers->encoding == INTEGERS_DICTIONARY &&
               picks->count * 4 > integers->table_count) {
        int64_t table[INTEGERS_DICTIONARY_MAX];
        _Alignas(32) uint32_t codes[BLOCK_ROWS];
        kernels->unpack(&integers->table, integers->table_count, table);
        kernels->pick_codes(rows, integers->count, picks, codes);
        kernels->look_up[physical](codes, picks->count, table, out);
    } else {
        pick_widely(integers, picks, physical, out);
    }
}

/* Filtering */

void integers_keep_values(const struct integers *integers, const struct selection *wanted,
                          struct selection *selection) {
    struct picks list;
    selection_to_picks(wanted, &list);
    if (list.count == 0) {
        *selection = (struct selection){0};
        return;
    }
    size_t low = list.rows[0], high = list.rows[list.count - 1];
    if (integers->encoding == INTEGERS_PACKED && high - low == list.count - 1) {
        packed_filter(&integers->rows, integers->count, (int64_t)low, (int64_t)high, selection);
        return;
    }
    int64_t values[BLOCK_ROWS];
    uint8_t is_wanted[BLOCK_ROWS] = {0}, flags[BLOCK_ROWS];
    for (size_t i = 0; i < list.count; i++) is_wanted[list.rows[i]] = 1;
    integers_decode(integers, values);
    for (size_t i = 0; i < integers->count; i++) flags[i] = is_wanted[values[i]];
    kernels->keep_flagged(flags, integers->count, true, selection);
}

/* Walks the runs, not the rows: each start flips all later bits if the verdict changes there. */
static void keep_runs(const struct integers *integers, const struct selection *wanted,
                      struct selection *selection) {
    size_t run = 0;
    uint64_t verdict = 0; /* Of the current run, in every bit. */
    for (size_t word = 0; word * 64 < integers->count; word++) {
        uint64_t kept = verdict;
        for (uint64_t starts = run_starts(integers, word); starts; starts &= starts - 1) {
            uint64_t next = -(uint64_t)selection_has(wanted, run++);
            kept ^= (next ^ verdict) << __builtin_ctzll(starts);
            verdict = next;
        }
        selection->words[word] &= kept;
    }
}

void integers_keep_entries(const struct integers *integers, const struct selection *wanted,
                           struct selection *selection) {
    if (integers->encoding == INTEGERS_RUNS) {
        keep_runs(integers, wanted, selection);
        return;
    }
    struct integers indexes = {INTEGERS_PACKED, integers->count, .rows = integers->rows};
    integers_keep_values(&indexes, wanted, selection);
}
