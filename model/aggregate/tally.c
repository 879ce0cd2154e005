#include "model/aggregate/tally.h"

/* One run, as a loop sees it. */
struct run {
    struct tally *tally;
    const uint16_t *rows;
    size_t count;
};

static inline struct run run_at(struct tally *tallies, const struct runs *runs, size_t i) {
    return (struct run){&tallies[runs->groups[i]], runs->rows + runs->starts[i],
                        (size_t)(runs->starts[i + 1] - runs->starts[i])};
}

/* Sums */

/* A peer's partial rows may hold anything, so even wraps may wrap. */
static inline void add_wraps(struct tally *tally, int64_t wraps) {
    tally->wraps = (int64_t)((uint64_t)tally->wraps + (uint64_t)wraps);
}

static inline void add_exactly(struct tally *tally, __int128 value) {
    tally->has_value = true;
    if (UNLIKELY(__builtin_add_overflow(tally->integer, value, &tally->integer)))
        add_wraps(tally, value < 0 ? -1 : 1);
}

void tally_count(struct tally *tallies, const struct runs *runs) {
    for (size_t r = 0; r < runs->count; r++) {
        struct run run = run_at(tallies, runs, r);
        run.tally->integer += run.count;
    }
}

void tally_add_narrow(struct tally *tallies, const struct runs *runs, const int64_t *values) {
    for (size_t r = 0; r < runs->count; r++) {
        struct run run = run_at(tallies, runs, r);
        __int128 sum = 0;
        for (size_t i = 0; i < run.count; i++) sum += values[run.rows[i]];
        add_exactly(run.tally, sum);
    }
}

void tally_add_wide(struct tally *tallies, const struct runs *runs, const __int128 *values) {
    for (size_t r = 0; r < runs->count; r++) {
        struct run run = run_at(tallies, runs, r);
        struct tally tally = *run.tally;
        for (size_t i = 0; i < run.count; i++) add_exactly(&tally, values[run.rows[i]]);
        *run.tally = tally;
    }
}

void tally_add_wraps(struct tally *tallies, const struct runs *runs, const int64_t *wraps) {
    for (size_t r = 0; r < runs->count; r++) {
        struct run run = run_at(tallies, runs, r);
        for (size_t i = 0; i < run.count; i++) add_wraps(run.tally, wraps[run.rows[i]]);
    }
}

void tally_add_narrow_products(struct tally *tallies, const struct runs *runs, const int64_t *a,
                               const int64_t *b) {
    for (size_t r = 0; r < runs->count; r++) {
        struct run run = run_at(tallies, runs, r);
        struct tally tally = *run.tally;
        for (size_t i = 0; i < run.count; i++)
            add_exactly(&tally, (__int128)a[run.rows[i]] * b[run.rows[i]]);
        *run.tally = tally;
    }
}

/* Four sums, so that each addition need not wait for the last. Only -0 changes no sum. */
static inline double sum_reals(struct run run, const double *a, const double *b) {
    double sums[4] = {-0.0, -0.0, -0.0, -0.0};
    size_t i = 0;
    for (; i + COUNT_OF(sums) <= run.count; i += COUNT_OF(sums))
        for (size_t lane = 0; lane < COUNT_OF(sums); lane++)
            sums[lane] += a[run.rows[i + lane]] * (b ? b[run.rows[i + lane]] : 1);
    for (; i < run.count; i++) sums[0] += a[run.rows[i]] * (b ? b[run.rows[i]] : 1);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void tally_add_reals(struct tally *tallies, const struct runs *runs, const double *a,
                     const double *b) {
    for (size_t r = 0; r < runs->count; r++) {
        struct run run = run_at(tallies, runs, r);
        double sum = b ? sum_reals(run, a, b) : sum_reals(run, a, NULL);
        run.tally->real = run.tally->has_value ? run.tally->real + sum : sum;
        run.tally->has_value = true;
    }
}

/* Extremes. Inverting the bits reverses the order, so the lowest is found as the highest is. */

#define DEFINE_KEEP(name, type)                                                                    \
    void name(struct tally *tallies, const struct runs *runs, const type *values, bool highest) {  \
        type invert = highest ? 0 : -1;                                                            \
        for (size_t r = 0; r < runs->count; r++) {                                                 \
            struct run run = run_at(tallies, runs, r);                                             \
            type best = run.tally->has_value ? (type)run.tally->integer : values[run.rows[0]];     \
            best ^= invert;                                                                        \
            for (size_t i = 0; i < run.count; i++) best = MAX(best, values[run.rows[i]] ^ invert); \
            run.tally->integer = best ^ invert;                                                    \
            run.tally->has_value = true;                                                           \
        }                                                                                          \
    }
DEFINE_KEEP(tally_keep_narrow, int64_t)
DEFINE_KEEP(tally_keep_wide, __int128)

static inline bool is_beyond(struct slice text, struct slice best, bool highest) {
    bool first_differs = text.size && best.size && text.data[0] != best.data[0];
    int order = first_differs ? text.data[0] - best.data[0] : slice_compare(text, best);
    return highest ? order > 0 : order < 0;
}

void tally_keep_text(struct tally *tallies, const struct runs *runs, struct chunk chunk,
                     const struct vector *vector, bool highest, size_t *bytes) {
    const uint32_t *offsets = (const uint32_t *)vector->values.data + chunk.first;
    for (size_t r = 0; r < runs->count; r++) {
        struct run run = run_at(tallies, runs, r);
        struct tally *tally = run.tally;
        struct slice best = slice_of(tally->text.data, tally->text.size);
        bool is_new = false;
        for (size_t i = 0; i < run.count; i++) {
            const uint32_t *at = &offsets[run.rows[i]];
            struct slice text = slice_of(vector->bytes.data + at[0], at[1] - at[0]);
            if (tally->has_value && !is_beyond(text, best, highest)) continue;
            best = text;
            is_new = tally->has_value = true;
        }
        if (!is_new) continue;
        *bytes = *bytes - tally->text.size + best.size;
        free(tally->text.data);
        tally->text.data = xmemdup(best.data, best.size);
        tally->text.size = best.size;
    }
}
