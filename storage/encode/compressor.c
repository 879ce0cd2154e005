/* compressor.c: finding the longest symbol at a position is the whole cost of compressing, so it
 * takes no branch and no loop: symbols are filed in tiers by size, each tier is a hash table on the
 * shortest size that it holds, and training passes over a symbol whose slot is taken. So there is
 * one candidate per tier, and the last that matches wins. */
#include "storage/encode/compressor.h"

#include "base/alloc.h"
#include "storage/codec/symbols.h"

enum {
    TIERS = 2, /* A third, from 5 bytes up, saves 1% of the size for 40% more time. */
    SLOT_BITS = 11,

    LANES = 4,
    STRETCH_BYTES = 4096, /* Small enough for all that it needs to stay in the nearest cache. */
    CUT_SLACK = 256,      /* A cut moves up to this far, to the end of a string. */

    SAMPLE_BYTES = 16 * 1024,
    SAMPLE_PIECE = 256, /* At most this much of one string, so that many have a say. */
    GENERATIONS = 5,
    CANDIDATE_BITS = 13,
    CANDIDATE_SLOTS = 1 << CANDIDATE_BITS,
};

#define UNLIKELY_WORD 0x9e3779b97f4a7c15

static const uint8_t tier_sizes[TIERS] = {2, 3};

/* One step through the text, as a number so that choosing it is one move. From the lowest byte up:
 * two bytes of output | how many of those count | how much text they stand for. */
typedef uint32_t step_t;

static inline step_t step_of(size_t output, size_t output_size, size_t text_size) {
    return (step_t)(output | output_size << 16 | text_size << 24);
}

static inline size_t step_output_size(step_t step) {
    return (uint8_t)(step >> 16);
}

static inline size_t step_text_size(step_t step) {
    return step >> 24;
}

struct compressor {
    size_t count;
    uint64_t words[256], masks[256]; /* By code, as are steps. */
    step_t steps[256];
    step_t by_byte[256];                      /* Its symbol, or else the escape and the byte. */
    uint8_t by_prefix[TIERS][1 << SLOT_BITS]; /* Codes; SYMBOL_ESCAPE for none. */
};

static inline uint64_t mask_of(size_t size) {
    return UINT64_MAX >> (64 - 8 * size);
}

static inline size_t slot_of(uint64_t word, size_t tier) {
    return ((uint32_t)word * (0x6b9e3779U << (32 - 8 * tier_sizes[tier]))) >> (32 - SLOT_BITS);
}

static void compressor_reset(struct compressor *compressor) {
    compressor->count = 0;
    for (size_t byte = 0; byte < 256; byte++)
        compressor->by_byte[byte] = step_of(SYMBOL_ESCAPE | byte << 8, 2, 1);
    memset(compressor->by_prefix, SYMBOL_ESCAPE, sizeof compressor->by_prefix);
    /* An empty slot's candidate is eight bytes that text hardly has, and it escapes the first. */
    compressor->words[SYMBOL_ESCAPE] = UNLIKELY_WORD;
    compressor->masks[SYMBOL_ESCAPE] = UINT64_MAX;
    compressor->steps[SYMBOL_ESCAPE] = compressor->by_byte[(uint8_t)UNLIKELY_WORD];
}

static void compressor_offer(struct compressor *compressor, uint64_t word, size_t size) {
    size_t code = compressor->count;
    step_t step = step_of(code, 1, size);
    if (size == 1) {
        compressor->by_byte[word] = step;
    } else {
        size_t tier = TIERS - 1;
        while (tier > 0 && size < tier_sizes[tier]) tier--;
        uint8_t *slot = &compressor->by_prefix[tier][slot_of(word, tier)];
        if (*slot != SYMBOL_ESCAPE) return;
        *slot = (uint8_t)code;
    }
    compressor->words[code] = word;
    compressor->masks[code] = mask_of(size);
    compressor->steps[code] = step;
    compressor->count++;
}

/* The step from the start of word, of which only room bytes, from 1 to 8, belong to the string. */
static inline step_t longest_match(const struct compressor *compressor, uint64_t word,
                                   size_t room) {
#define BEYOND(size) UINT64_MAX << 8 * (size)
    static const uint64_t beyond[] = {BEYOND(0), BEYOND(1), BEYOND(2), BEYOND(3), BEYOND(4),
                                      BEYOND(5), BEYOND(6), BEYOND(7), 0};
#undef BEYOND
    step_t best = compressor->by_byte[(uint8_t)word];
    for (size_t tier = 0; tier < TIERS; tier++) {
        size_t code = compressor->by_prefix[tier][slot_of(word, tier)];
        step_t step = compressor->steps[code];
        bool fits = !(((word ^ compressor->words[code]) | beyond[room]) & compressor->masks[code]);
        best = __builtin_expect_with_probability(fits, true, 0.5) ? step : best; /* No branch. */
    }
    return best;
}

/* Compressing. Each step waits for the one before, and the end of each string would be a branch
 * that nothing predicts. So the text is taken in stretches, without regard to strings, and each is
 * cut into lanes that go side by side. The ends of strings are only marks that no symbol crosses.
 */

struct stretch {
    uint8_t
        room[SYMBOL_MAX_SIZE + STRETCH_BYTES + CUT_SLACK]; /* By position, after some to spare. */
    uint16_t placed[STRETCH_BYTES + CUT_SLACK]; /* By position: where its step's output went. */
    uint8_t
        codes[2 * (STRETCH_BYTES + CUT_SLACK)]; /* A lane's start at twice its first position. */
};

struct lane {
    size_t at, to;
};

/* Ends must be marked from the last to the first. */
static inline void mark_end(struct stretch *stretch, size_t end) {
    store_u64(stretch->room + end, 0x0102030405060708);
}

static inline void advance(const struct compressor *compressor, const uint8_t *text,
                           struct stretch *stretch, struct lane *lane) {
    step_t step = longest_match(compressor, load_u64(text + lane->at),
                                stretch->room[SYMBOL_MAX_SIZE + lane->at]);
    stretch->placed[lane->at] = (uint16_t)lane->to;
    store_u16(stretch->codes + lane->to, (uint16_t)step);
    lane->at += step_text_size(step);
    lane->to += step_output_size(step);
}

/* Lane i has the text from cuts[i] to cuts[i + 1]. Sets where the codes of each end. */
static void run_lanes(const struct compressor *compressor, const uint8_t *text, const size_t *cuts,
                      struct stretch *stretch, size_t *code_ends) {
    _Static_assert(LANES == 4, "the lanes are spelled out, to stay in registers");
    struct lane a = {cuts[0], 2 * cuts[0]}, b = {cuts[1], 2 * cuts[1]};
    struct lane c = {cuts[2], 2 * cuts[2]}, d = {cuts[3], 2 * cuts[3]};
    while (a.at < cuts[1] && b.at < cuts[2] && c.at < cuts[3] && d.at < cuts[4]) {
        advance(compressor, text, stretch, &a);
        advance(compressor, text, stretch, &b);
        advance(compressor, text, stretch, &c);
        advance(compressor, text, stretch, &d);
    }
    struct lane lanes[LANES] = {a, b, c, d};
    for (size_t i = 0; i < LANES; i++) {
        struct lane lane = lanes[i];
        while (lane.at < cuts[i + 1]) advance(compressor, text, stretch, &lane);
        code_ends[i] = lane.to;
    }
}

/* Compresses about size bytes from offset first on, and returns how many. Takes the strings from
 * *next on that end before those bytes do, and sets their ends as places in out. */
static size_t run_stretch(const struct compressor *compressor, struct strings strings, size_t first,
                          size_t size, size_t *next, uint32_t *ends, struct buffer *out) {
    struct stretch stretch;
    const uint32_t *text_ends = strings.offsets + 1;
    size_t cuts[LANES + 1] = {0}, firsts[LANES + 1] = {*next}, code_ends[LANES], string = *next;
    for (size_t i = 1; i <= LANES; i++) {
        size_t cut = size * i / LANES;
        while (text_ends[string] < first + cut) string++;
        cuts[i] = text_ends[string] - first <= cut + CUT_SLACK ? text_ends[string] - first : cut;
        firsts[i] = string;
    }
    memset(stretch.room, SYMBOL_MAX_SIZE, SYMBOL_MAX_SIZE + cuts[LANES]);
    for (size_t i = LANES; i > 0; i--) {
        mark_end(&stretch, cuts[i]);
        while (string > firsts[i - 1]) mark_end(&stretch, text_ends[--string] - first);
    }

    run_lanes(compressor, strings.bytes + first, cuts, &stretch, code_ends);
    for (size_t i = 0; i < LANES; i++) {
        size_t shift = out->size - 2 * cuts[i];
        for (; string < firsts[i + 1]; string++)
            ends[string] = (uint32_t)(stretch.placed[text_ends[string] - first] + shift);
        put_bytes(out, slice_of(stretch.codes + 2 * cuts[i], code_ends[i] - 2 * cuts[i]));
    }
    *next = string;
    return cuts[LANES];
}

void compressor_run(const struct compressor *compressor, struct strings strings, uint32_t *ends,
                    struct buffer *out) {
    size_t start = out->size, next = 0, end = strings.offsets[strings.count];
    for (size_t at = strings.offsets[0]; at < end;)
        at += run_stretch(compressor, strings, at, MIN(end - at, STRETCH_BYTES), &next, ends, out);
    for (; next < strings.count; next++) ends[next] = (uint32_t)out->size;
    for (size_t i = 0; i < strings.count; i++) ends[i] -= (uint32_t)start;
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
        size_t room = MIN(string.size - at, SYMBOL_MAX_SIZE);
        size_t size = step_text_size(longest_match(compressor, word, room));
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
static struct slice piece_of(struct strings strings, size_t index) {
    struct slice string = string_at(strings, index);
    if (string.size <= SAMPLE_PIECE) return string;
    size_t start = index * 7919 % (string.size - SAMPLE_PIECE + 1);
    return slice_of(string.data + start, SAMPLE_PIECE);
}

struct compressor *compressor_train(struct strings strings) {
    struct compressor *compressor = xcalloc(1, sizeof *compressor);
    struct tally *tally AUTO_FREE = xmalloc(sizeof *tally);
    compressor_reset(compressor);
    size_t bytes = 0;
    for (size_t i = 0; i < strings.count; i++) bytes += piece_of(strings, i).size;

    for (size_t generation = 1; generation <= GENERATIONS; generation++) {
        /* Early generations only need to find the commonest pairs, so they see less. */
        size_t stride = 1 + bytes / (SAMPLE_BYTES * (generation + 1) / GENERATIONS);
        memset(tally, 0, sizeof *tally);
        for (size_t i = generation % stride; i < strings.count; i += stride)
            tally_string(tally, compressor, piece_of(strings, i), generation < GENERATIONS);
        keep_best(tally, compressor);
    }
    return compressor;
}

void compressor_write_table(const struct compressor *compressor, struct buffer *out) {
    put_u8(out, (uint8_t)compressor->count);
    for (size_t code = 0; code < compressor->count; code++)
        put_sized(out, slice_of(&compressor->words[code], step_text_size(compressor->steps[code])));
}
