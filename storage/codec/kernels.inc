/* kernels.inc: the kernels on plain values, included by kernels.c once per type T. FN(name) expands
 * to name_T. IS_INTEGER and IS_NARROW (at most 64 bits) say which kernels it needs. */

static inline uint64_t FN(word_between)(const T *values, size_t count, T low, T high) {
    uint8_t flags[64] = {0};
    for (size_t i = 0; i < count; i++) flags[i] = (values[i] >= low) & (values[i] <= high);
    return flags_to_word(flags);
}

static void FN(picks_between)(const T *values, T low, T high, struct selection *selection) {
    struct picks picks;
    list_selected(selection, &picks);
    for (size_t i = 0; i < picks.count; i++) __builtin_prefetch(&values[picks.rows[i]]);
    for (size_t i = 0; i < picks.count; i++) {
        size_t row = picks.rows[i];
        uint64_t is_inside = (values[row] >= low) & (values[row] <= high);
        selection->words[row / 64] ^= (is_inside ^ 1) << (row % 64);
    }
}

static void FN(between)(const T *values, size_t count, T low, T high, struct selection *selection) {
    /* With under a row for each cache line, many lines need not be loaded. */
    if (count_selected(selection) * 64 < count * sizeof(T) * 2 / 3) {
        FN(picks_between)(values, low, high, selection);
        return;
    }
    size_t start = 0;
    for (; start + 64 <= count; start += 64)
        if (selection->words[start / 64])
            selection->words[start / 64] &= FN(word_between)(values + start, 64, low, high);
    if (start < count)
        selection->words[start / 64] &= FN(word_between)(values + start, count - start, low, high);
}

static inline T FN(load)(struct slice bytes) {
    T value;
    memcpy(&value, bytes.data, sizeof value);
    return value;
}

static inline uint64_t FN(among_few)(const T *values, size_t count, const struct predicate *list) {
    uint8_t flags[64] = {0};
    for (size_t v = 0; v < list->value_count; v++) {
        T wanted = FN(load)(list->values[v]);
        for (size_t i = 0; i < count; i++) flags[i] |= values[i] == wanted;
    }
    return flags_to_word(flags);
}

static inline uint64_t FN(among_many)(const T *values, uint64_t rows,
                                      const struct predicate *list) {
    uint64_t found = 0;
    for (; rows; rows &= rows - 1) {
        int row = __builtin_ctzll(rows);
        const struct slice *at = list->values;
        for (size_t n = list->value_count; n > 1; n -= n / 2)
            at += FN(load)(at[n / 2]) <= values[row] ? n / 2 : 0;
        found |= (uint64_t)(FN(load)(*at) == values[row]) << row;
    }
    return found;
}

static void FN(filter)(const void *cells, size_t count, const struct filter *filter,
                       struct selection *selection) {
    const T *values = cells;
    if (filter->predicate.kind == PREDICATE_BLOOM && !predicate_has_bound(&filter->predicate)) {
        keep_in_blooms(cells, sizeof(T), count, &filter->predicate, selection);
        return;
    }
#ifdef IS_INTEGER
    FN(between)(values, count, (T)filter->integer.low, (T)filter->integer.high, selection);
#else
    FN(between)(values, count, (T)filter->real.low, (T)filter->real.high, selection);
#endif
    if (filter->predicate.kind == PREDICATE_BLOOM)
        keep_in_blooms(cells, sizeof(T), count, &filter->predicate, selection);
    if (filter->is_interval || filter->predicate.kind == PREDICATE_BLOOM) return;
    const struct predicate *list = &filter->predicate;
    for (size_t start = 0; start < count; start += 64) {
        uint64_t *word = &selection->words[start / 64];
        if (!*word) continue;
        *word &= list->value_count <= FEW_VALUES
                     ? FN(among_few)(values + start, MIN(count - start, 64), list)
                     : FN(among_many)(values + start, *word, list);
    }
}

#ifdef IS_INTEGER
static void FN(pick)(const void *cells, const struct picks *picks, void *out) {
    size_t count = picks->count;
    for (size_t i = 0; i < count; i++)
        memcpy((T *)out + i, (const T *)cells + picks->rows[i], sizeof(T));
}
#endif

#ifdef IS_NARROW
static void FN(widen)(const void *cells, size_t count, int64_t *restrict out) {
    for (size_t i = 0; i < count; i++)
        out[i] = (int64_t)FN(load)(slice_of((const T *)cells + i, sizeof(T)));
}

static void FN(narrow)(const int64_t *restrict values, size_t count, void *restrict out) {
    for (size_t i = 0; i < count; i++) memcpy((T *)out + i, &(T){(T)values[i]}, sizeof(T));
}

static void FN(pick_packed)(const struct packed *packed, size_t count, const struct picks *picks,
                            void *restrict out) {
    size_t picked = picks->count;
#ifdef __AVX2__
    if (sizeof(T) >= 4 && packed->width <= LANE_MAX_WIDTH && has_few_gaps(picks)) {
        for (size_t i = lanes_pick_runs(*packed, picks, sizeof(T), out); i < picked; i++)
            memcpy((T *)out + i, &(T){(T)packed_get(packed, picks->rows[i])}, sizeof(T));
        return;
    }
#endif
    _Alignas(32) uint32_t codes[BLOCK_ROWS];
    pick_codes(packed, count, picks, codes);
    uint64_t base = packed->base;
    uint32_t step = (uint32_t)packed->step;
    for (size_t i = 0; i < picked; i++)
        memcpy((T *)out + i, &(T){(T)(base + (uint64_t)codes[i] * step)}, sizeof(T));
}

static void FN(look_up)(const uint32_t *restrict codes, size_t count, const int64_t *restrict table,
                        void *restrict out) {
    for (size_t i = 0; i < count; i++) memcpy((T *)out + i, &(T){(T)table[codes[i]]}, sizeof(T));
}
#endif

#undef T
