/* integers.inc: chooses an encoding for a sequence of offsets, and writes it. kernels.c includes it
 * once per unsigned type U, whose signed twin is S. FN(name) expands to name_U. */

struct FN(stats) {
    U min, max;
    S min_delta, max_delta; /* Between neighbours, wrapping; 0 for a single value. */
    U runs;
};

static struct FN(stats) FN(measure)(const U *offsets, size_t count) {
    U min = offsets[0], max = min, runs = 1;
    S min_delta = count > 1 ? (S)(offsets[1] - offsets[0]) : 0, max_delta = min_delta;
    for (size_t i = 1; i < count; i++) {
        U offset = offsets[i];
        S delta = (S)(offset - offsets[i - 1]);
        min = MIN(min, offset);
        max = MAX(max, offset);
        min_delta = MIN(min_delta, delta);
        max_delta = MAX(max_delta, delta);
        runs += delta != 0;
    }
    return (struct FN(stats)){min, max, min_delta, max_delta, runs};
}

/* Frames */

/* Division without a remainder is a multiplication by the inverse and a rotation. What is not a
 * multiple of the step then gives more than any multiple does. Returns the highest code. */
static U FN(divide)(const U *offsets, size_t count, U low, U step, U *restrict codes) {
    const unsigned bits = 8 * sizeof(U), shift = (unsigned)__builtin_ctzll(step);
    U inverse = (U)inverse_of(step >> shift), highest = 0;
    for (size_t i = 0; i < count; i++) {
        U product = (offsets[i] - low) * inverse;
        codes[i] = product >> shift | product << (bits - 1 - shift) << 1;
        highest = MAX(highest, codes[i]);
    }
    return highest;
}

/* Gives the codes of offsets that lie from low to low + range, and returns their frame. The step is
 * guessed from a few, and is usually found to be 1 by then. */
static struct packed FN(frame)(const U *offsets, size_t count, uint64_t base, U low, U range,
                               U *restrict codes) {
    U step = range;
    for (size_t i = 0; step > 1 && i < MIN(count, STEP_SAMPLE_ROWS); i++)
        step = (U)gcd((U)(offsets[i] - low), step);
    for (size_t odd = 0; step > 1;) {
        U highest = range / step;
        if (FN(divide)(offsets, count, low, step, codes) <= highest)
            return (struct packed){.base = base, .step = step, .width = packed_width(highest)};
        while (codes[odd] <= highest) odd++;
        step = (U)gcd((U)(offsets[odd] - low), step);
    }
    for (size_t i = 0; i < count; i++) codes[i] = offsets[i] - low;
    return (struct packed){.base = base, .step = 1, .width = packed_width(range)};
}

static void FN(write_packed)(const struct packed *frame, const U *codes, size_t count,
                             struct buffer *out) {
    uint8_t *to = put_frame(frame, count, out);
    if (frame->width) FN(pack)(codes, count, frame->width, to);
}

/* Deltas and runs */

static void FN(write_restarts)(const struct packed *frame, const U *codes, size_t count,
                               struct buffer *out) {
    U restarts[BLOCK_ROWS / INTEGERS_RESTART_ROWS];
    size_t restart_count = DIV_CEIL(count, INTEGERS_RESTART_ROWS);
    for (size_t i = 0; i < restart_count; i++) restarts[i] = codes[i * INTEGERS_RESTART_ROWS];
    FN(write_packed)(frame, restarts, restart_count, out);
}

static void FN(write_deltas)(const U *offsets, size_t count, const struct FN(stats) * stats,
                             struct buffer *out) {
    U deltas[BLOCK_ROWS], codes[BLOCK_ROWS];
    U low = (U)stats->min_delta, range = (U)stats->max_delta - low;
    deltas[0] = low;
    for (size_t i = 1; i < count; i++) deltas[i] = offsets[i] - offsets[i - 1];
    struct packed frame =
        FN(frame)(deltas, count, (uint64_t)(int64_t)stats->min_delta, low, range, codes);
    FN(write_packed)(&frame, codes, count, out);
}

static void FN(write_runs)(const struct packed *frame, const U *codes, size_t count,
                           struct buffer *out) {
    uint8_t is_start[BLOCK_ROWS] = {1};
    for (size_t i = 1; i < count; i++) is_start[i] = codes[i] != codes[i - 1];
    U run_codes[BLOCK_ROWS];
    size_t runs = 0;
    for (size_t first = 0; first < count; first += 64) {
        uint64_t starts = 0;
        for (size_t i = 0; i < 64; i += 8) starts |= flags_to_byte(is_start + first + i) << i;
        put_u64le(out, starts);
        put_u16le(out, (uint16_t)runs);
        for (; starts; starts &= starts - 1)
            run_codes[runs++] = codes[first + (size_t)__builtin_ctzll(starts)];
    }
    FN(write_packed)(frame, run_codes, runs, out);
}

/* Dictionaries */

struct FN(dictionary) {
    size_t count;
    uint16_t slots[1 << SLOT_BITS]; /* An entry's index plus one. */
    U entries[INTEGERS_DICTIONARY_MAX];
    uint32_t indexes[BLOCK_ROWS];
};

/* Enters every stride-th code, and gives up at more than limit distinct ones. */
static bool FN(enter)(struct FN(dictionary) * dictionary, const U *codes, size_t count,
                      size_t stride, size_t limit) {
    uint16_t *slots = dictionary->slots;
    for (size_t i = 0; i < count; i += stride) {
        size_t slot = (codes[i] * (uint64_t)0x9e3779b97f4a7c15) >> (64 - SLOT_BITS);
        while (slots[slot] && dictionary->entries[slots[slot] - 1] != codes[i])
            slot = (slot + 1) % (1 << SLOT_BITS);
        if (!slots[slot]) {
            if (dictionary->count == limit) return false;
            dictionary->entries[dictionary->count++] = codes[i];
            slots[slot] = (uint16_t)dictionary->count;
        }
        dictionary->indexes[i] = slots[slot] - 1U;
    }
    return true;
}

/* Builds a dictionary if a sample suggests, and the rest confirms, that it takes under max_bits. */
static bool FN(dictionary_wins)(struct FN(dictionary) * dictionary, const U *codes, size_t count,
                                unsigned width, size_t max_bits) {
    size_t index_width = max_bits / count;
    if (index_width < 2) return false;
    size_t limit = index_width < 8 ? (size_t)1 << index_width : INTEGERS_DICTIONARY_MAX;
    size_t stride = DIV_CEIL(count, SAMPLE_ROWS);
    dictionary->count = 0;
    memset(dictionary->slots, 0, sizeof dictionary->slots);
    return FN(enter)(dictionary, codes, count, stride, MIN(limit, SAMPLE_MAX_DISTINCT)) &&
           FN(enter)(dictionary, codes, count, 1, limit) &&
           count * packed_width(dictionary->count - 1) + dictionary->count * width < max_bits;
}

static void FN(write_dictionary)(const struct packed *frame,
                                 const struct FN(dictionary) * dictionary, size_t count,
                                 struct buffer *out) {
    put_u16le(out, (uint16_t)dictionary->count);
    FN(write_packed)(frame, dictionary->entries, dictionary->count, out);
    struct packed indexes = {.step = 1, .width = packed_width(dictionary->count - 1)};
    write_packed_uint32_t(&indexes, dictionary->indexes, count, out);
}

/* The choice */

static struct integer_range FN(write_offsets)(const U *offsets, size_t count, uint64_t origin,
                                              struct buffer *out) {
    struct FN(stats) stats = FN(measure)(offsets, count);
    U codes[BLOCK_ROWS];
    struct packed frame =
        FN(frame)(offsets, count, origin + stats.min, stats.min, stats.max - stats.min, codes);
    size_t delta_width = packed_width(((U)stats.max_delta - (U)stats.min_delta) / frame.step);
    size_t delta_bits = count * delta_width + DIV_CEIL(count, INTEGERS_RESTART_ROWS) * frame.width;
    size_t runs_bits =
        DIV_CEIL(count, 64) * INTEGERS_RUN_MARK_SIZE * 8 + (size_t)stats.runs * frame.width;

    /* Packed values are the fastest to filter and to read, so another must save a fifth. */
    enum integer_encoding encoding = INTEGERS_PACKED;
    size_t best_bits = count * frame.width * 4 / 5;
    if (MIN(runs_bits, delta_bits) < best_bits) {
        encoding = runs_bits <= delta_bits ? INTEGERS_RUNS : INTEGERS_DELTA;
        best_bits = MIN(runs_bits, delta_bits);
    }
    struct FN(dictionary) dictionary;
    if (FN(dictionary_wins)(&dictionary, codes, count, frame.width, best_bits))
        encoding = INTEGERS_DICTIONARY;

    put_u8(out, (uint8_t)encoding);
    switch (encoding) {
    case INTEGERS_PACKED: FN(write_packed)(&frame, codes, count, out); break;
    case INTEGERS_DELTA:
        FN(write_restarts)(&frame, codes, count, out);
        FN(write_deltas)(offsets, count, &stats, out);
        break;
    case INTEGERS_RUNS: FN(write_runs)(&frame, codes, count, out); break;
    case INTEGERS_DICTIONARY: FN(write_dictionary)(&frame, &dictionary, count, out); break;
    }
    return (struct integer_range){(int64_t)frame.base, (int64_t)(origin + stats.max)};
}

#undef U
#undef S
