/* symbols.c: see symbols.h. Finding the longest symbol at a position is the whole cost of
 * compressing, so it takes no branch and no loop: symbols are filed in tiers by size, each tier is
 * a hash table on the shortest size that it holds, and training passes over a symbol whose slot is
 * taken. So there is one candidate per tier, and the last that matches wins. */
#include "storage/codec/symbols.h"

#include "base/alloc.h"
#include "storage/codec/fill.h"

enum {
    TIERS = 2, /* A third, from 5 bytes up, saves 1% of the size for 40% more time. */
    SLOT_BITS = 11,
    SAMPLE_BYTES = 16 * 1024,
    SAMPLE_PIECE = 256, /* At most this much of one string, so that many have a say. */
    GENERATIONS = 5,
    CANDIDATE_BITS = 13,
    CANDIDATE_SLOTS = 1 << CANDIDATE_BITS,
};

static const uint8_t tier_sizes[TIERS] = {2, 3};

struct compressor {
    struct symbols symbols;
    size_t count;
    uint64_t masks[256];
    uint8_t by_byte[256], by_prefix[TIERS][1 << SLOT_BITS]; /* Codes; SYMBOL_ESCAPE for none. */
};

static inline uint64_t mask_of(size_t size) {
    return UINT64_MAX >> (64 - 8 * size);
}

static inline size_t slot_of(uint64_t word, size_t tier) {
    return (word * (0x9e3779b97f4a7c15 << (64 - 8 * tier_sizes[tier]))) >> (64 - SLOT_BITS);
}

static void compressor_reset(struct compressor *compressor) {
    compressor->count = 0;
    memset(compressor->by_byte, SYMBOL_ESCAPE, sizeof compressor->by_byte);
    memset(compressor->by_prefix, SYMBOL_ESCAPE, sizeof compressor->by_prefix);
    /* The escape consumes one byte, and as a candidate it never matches. */
    compressor->symbols.sizes[SYMBOL_ESCAPE] = 1;
    compressor->symbols.words[SYMBOL_ESCAPE] = 1;
    compressor->masks[SYMBOL_ESCAPE] = 0;
}

static void compressor_offer(struct compressor *compressor, uint64_t word, size_t size) {
    uint8_t *slot = &compressor->by_byte[(uint8_t)word];
    for (size_t tier = 0; tier < TIERS; tier++)
        if (size >= tier_sizes[tier]) slot = &compressor->by_prefix[tier][slot_of(word, tier)];
    if (*slot != SYMBOL_ESCAPE) return;
    size_t code = compressor->count++;
    *slot = (uint8_t)code;
    compressor->symbols.words[code] = word;
    compressor->symbols.sizes[code] = (uint8_t)size;
    compressor->masks[code] = mask_of(size);
}

/* The code for the start of word, of which only left bytes belong to the string. */
static inline size_t longest_match(const struct compressor *compressor, uint64_t word,
                                   size_t left) {
    size_t best = compressor->by_byte[(uint8_t)word];
    for (size_t tier = 0; tier < TIERS; tier++) {
        size_t code = compressor->by_prefix[tier][slot_of(word, tier)];
        uint64_t misfit = ((word & compressor->masks[code]) ^ compressor->symbols.words[code]) |
                          (compressor->symbols.sizes[code] > left);
        best ^= (best ^ code) & -(size_t)(misfit == 0); /* gcc would make a branch of ?:. */
    }
    return best;
}

/* A string on its way through the compressor. */
struct lane {
    struct slice rest;
    uint8_t *to;
};

static inline void advance(const struct compressor *compressor, struct lane *lane) {
    uint64_t word = load_u64(lane->rest.data);
    size_t code = longest_match(compressor, word, lane->rest.size);
    size_t size = compressor->symbols.sizes[code];
    store_u16(lane->to, (uint16_t)(code | word << 8));
    lane->to += 1 + (code == SYMBOL_ESCAPE);
    lane->rest = slice_of(lane->rest.data + size, lane->rest.size - size);
}

/* Each step waits for the one before, so two strings go side by side to keep the CPU busy. */
void compressor_run(const struct compressor *compressor, const struct slice *strings, size_t count,
                    int64_t *ends, struct buffer *out) {
    size_t start = out->size;
    for (size_t i = 0; i < count; i += 2) {
        struct lane a = {.rest = strings[i]},
                    b = {.rest = i + 1 < count ? strings[i + 1] : (struct slice){0}};
        a.to = buffer_reserve(out, 2 * (a.rest.size + b.rest.size));
        uint8_t *b_start = b.to = a.to + 2 * a.rest.size; /* Past the most that a can take. */
        while (a.rest.size && b.rest.size) {
            advance(compressor, &a);
            advance(compressor, &b);
        }
        while (a.rest.size) advance(compressor, &a);
        while (b.rest.size) advance(compressor, &b);

        size_t b_size = (size_t)(b.to - b_start);
        memmove(a.to, b_start, b_size);
        out->size = (size_t)(a.to - out->data) + b_size;
        ends[i] = (int64_t)(out->size - b_size - start);
        if (i + 1 < count) ends[i + 1] = (int64_t)(out->size - start);
    }
}

/* Training. Each generation parses the sample with the table so far, credits every symbol used and
 * every pair of neighbours with the bytes that it would cover, and keeps the best. */

struct candidate {
    uint64_t word;
    uint32_t size, gain; /* An empty slot has no size. */
};

struct tally {
    size_t count;
    struct candidate slots[CANDIDATE_SLOTS];
};

static void credit(struct tally *tally, uint64_t word, size_t size) {
    word &= mask_of(size);
    size_t slot = ((word + size) * 0x9e3779b97f4a7c15) >> (64 - CANDIDATE_BITS);
    struct candidate *at = &tally->slots[slot];
    while (at->size && (at->word != word || at->size != size))
        at = &tally->slots[++slot % CANDIDATE_SLOTS];
    if (!at->size) {
        if (tally->count == CANDIDATE_SLOTS * 3 / 4) return;
        tally->count++;
        *at = (struct candidate){word, (uint32_t)size, 0};
    }
    /* Single bytes are favoured: without one, its byte is not merely uncompressed, but doubled. */
    at->gain += size == 1 ? 8 : size;
}

static void tally_string(struct tally *tally, const struct compressor *compressor,
                         struct slice string, bool with_pairs) {
    size_t previous = 0; /* The size of the symbol before. */
    for (size_t at = 0; at < string.size; at += previous) {
        uint64_t word = load_u64(string.data + at);
        size_t size = compressor->symbols.sizes[longest_match(compressor, word, string.size - at)];
        credit(tally, word, size);
        if (with_pairs && previous && previous < SYMBOL_MAX_SIZE) {
            uint64_t pair = load_u64(string.data + at - previous);
            credit(tally, pair, MIN(previous + size, SYMBOL_MAX_SIZE));
            if (size > 1 && previous + 1 < SYMBOL_MAX_SIZE) credit(tally, pair, previous + 1);
        }
        if (with_pairs && size > 1) credit(tally, word, 1);
        previous = size;
    }
}

static int by_falling_gain(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    if (a->gain != b->gain) return COMPARE(b->gain, a->gain);
    return a->word != b->word ? COMPARE(a->word, b->word) : COMPARE(a->size, b->size);
}

static void keep_best(struct tally *tally, struct compressor *compressor) {
    size_t count = 0;
    for (size_t i = 0; i < CANDIDATE_SLOTS; i++) {
        struct candidate candidate = tally->slots[i];
        tally->slots[count] = candidate;
        count +=
            candidate.gain > 3 * candidate.size; /* Rarer ones would not pay for their entry. */
    }
    qsort(tally->slots, count, sizeof *tally->slots, by_falling_gain);
    compressor_reset(compressor);
    for (size_t i = 0; i < count && compressor->count < SYMBOL_ESCAPE; i++)
        compressor_offer(compressor, tally->slots[i].word, tally->slots[i].size);
}

/* Up to SAMPLE_PIECE bytes, from a place that differs from string to string. */
static struct slice piece_of(struct slice string, size_t index) {
    if (string.size <= SAMPLE_PIECE) return string;
    size_t start = index * 7919 % (string.size - SAMPLE_PIECE + 1);
    return slice_of(string.data + start, SAMPLE_PIECE);
}

struct compressor *compressor_train(const struct slice *strings, size_t count) {
    struct compressor *compressor = xcalloc(1, sizeof *compressor);
    struct tally *tally AUTO_FREE = xmalloc(sizeof *tally);
    compressor_reset(compressor);
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += piece_of(strings[i], i).size;

    for (size_t generation = 1; generation <= GENERATIONS; generation++) {
        /* Early generations only need to find the commonest pairs, so they see less. */
        size_t stride = 1 + bytes / (SAMPLE_BYTES * (generation + 1) / GENERATIONS);
        memset(tally, 0, sizeof *tally);
        for (size_t i = generation % stride; i < count; i += stride)
            tally_string(tally, compressor, piece_of(strings[i], i), generation < GENERATIONS);
        keep_best(tally, compressor);
    }
    return compressor;
}

void compressor_write_table(const struct compressor *compressor, struct buffer *out) {
    const struct symbols *symbols = &compressor->symbols;
    put_u8(out, (uint8_t)compressor->count);
    for (size_t code = 0; code < compressor->count; code++)
        put_sized(out, slice_of(&symbols->words[code], symbols->sizes[code]));
}

void symbols_read(struct reader *in, struct symbols *out) {
    *out = (struct symbols){0};
    size_t count = read_u8(in);
    for (size_t code = 0; code < count; code++) {
        struct slice symbol = read_sized(in);
        in->overrun |= symbol.size > SYMBOL_MAX_SIZE;
        if (in->overrun) return;
        copy_bytes(&out->words[code], symbol.data, symbol.size);
        out->sizes[code] = (uint8_t)symbol.size;
    }
}

void symbols_expand(const struct symbols *symbols, struct slice codes, struct buffer *out) {
    uint8_t *to = buffer_reserve(out, codes.size * SYMBOL_MAX_SIZE);
    for (size_t i = 0; i < codes.size; i++) {
        uint8_t code = codes.data[i];
        if (UNLIKELY(code == SYMBOL_ESCAPE)) {
            *to++ = codes.data[++i];
            continue;
        }
        store_u64(to, symbols->words[code]);
        to += symbols->sizes[code];
    }
    out->size = (size_t)(to - out->data);
}

/* Expands as many of the first strings as fit in one run of codes, and gives how many. A loop for
 * each would cost as much again, in the guess at where it ends. */
static size_t expand_joined(const struct symbols *symbols, const struct slice *strings,
                            size_t count, uint32_t *ends, struct buffer *out) {
    enum { JOINED_CODES = 1024, AFTER_ESCAPE = UINT16_MAX };
    uint8_t codes[JOINED_CODES + STRING_SLACK];
    size_t size = 0, taken = 0;
    for (; taken < count && size + strings[taken].size <= JOINED_CODES; taken++) {
        copy_string(codes + size, strings[taken]);
        size += strings[taken].size;
        ends[taken] = (uint32_t)size;
    }
    codes[size] = 0;

    uint16_t places[JOINED_CODES + 1]; /* By code: the bytes that come before its own. */
    uint8_t *to = buffer_reserve(out, size * SYMBOL_MAX_SIZE);
    size_t place = 0, i = 0;
    for (; i < size; i++) {
        uint8_t code = codes[i];
        places[i] = (uint16_t)place;
        if (UNLIKELY(code == SYMBOL_ESCAPE)) {
            places[++i] = AFTER_ESCAPE;
            to[place++] = codes[i];
            continue;
        }
        store_u64(to + place, symbols->words[code]);
        place += symbols->sizes[code];
    }
    if (i == size) places[size] = (uint16_t)place;

    for (size_t string = 0; string < taken; string++) {
        uint16_t end = places[ends[string]];
        if (end == AFTER_ESCAPE) return 0; /* No compressor ends a string so. */
        ends[string] = (uint32_t)(out->size + end);
    }
    out->size += place;
    return taken;
}

void symbols_expand_all(const struct symbols *symbols, const struct slice *strings, size_t count,
                        uint32_t *ends, struct buffer *out) {
    for (size_t done = 0; done < count;) {
        size_t taken = expand_joined(symbols, strings + done, count - done, ends + done, out);
        done += taken;
        if (taken) continue;
        symbols_expand(symbols, strings[done], out);
        ends[done++] = (uint32_t)out->size;
    }
}
