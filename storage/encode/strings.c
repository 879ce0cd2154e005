#include "storage/encode/strings.h"

#include "base/checksum.h"
#include "storage/encode/kernels.h"

enum {
    DICTIONARY_MAX = 512,
    SLOT_BITS = 11,
    SHORT_WORDS = STRINGS_PADDING / sizeof(uint64_t),
    SAMPLE_CLUSTER = 8, /* Neighbours are sampled together, so that short runs show. */
    SAMPLE_ROWS = 64,

    TRAIN_MIN_BYTES = 4096,   /* Less text would not pay for a table. */
    COMPRESS_MIN_BYTES = 512, /* Less is not worth expanding, even if there is a table. */
    USEFUL_RATIO = 224,       /* Compressed bytes per 256. */
    BACK_OFF_BLOCKS = 64,
};

/* One of the words of a string of up to STRINGS_PADDING bytes, filled up with zeros. */
static inline uint64_t word_of(struct slice string, size_t word) {
    static const uint64_t masks[2 * SHORT_WORDS] = {[0 ... SHORT_WORDS - 1] = UINT64_MAX};
    const uint8_t *mask = (const uint8_t *)masks + STRINGS_PADDING - string.size;
    return load_u64(string.data + 8 * word) & load_u64(mask + 8 * word);
}

/* Dictionaries. If a block's strings are all short, each is taken as a fixed number of words, so
 * that hashing and comparing need no branch on its size. */

struct dictionary {
    size_t count;
    uint16_t slots[1 << SLOT_BITS]; /* An entry's number plus one. */
    struct entry {
        struct slice string;
        uint64_t words[SHORT_WORDS];
    } entries[DICTIONARY_MAX];
};

/* With no words, the strings may be of any size. */
static inline bool entry_equal(const struct entry *a, const struct entry *b, size_t words) {
    if (words == 0) return slice_equal(a->string, b->string);
    uint64_t differs = a->string.size ^ b->string.size;
    for (size_t i = 0; i < words; i++) differs |= a->words[i] ^ b->words[i];
    return !differs;
}

/* Numbers the strings from begin to end. False if the dictionary fills up. */
static inline __attribute__((always_inline)) bool enter_as_words(struct dictionary *dictionary,
                                                                 struct strings strings,
                                                                 size_t begin, size_t end,
                                                                 size_t words, int32_t *numbers) {
    for (size_t row = begin; row < end; row++) {
        struct entry wanted = {.string = string_at(strings, row)};
        uint64_t hash = words ? wanted.string.size : checksum(wanted.string);
        for (size_t i = 0; i < words; i++) {
            wanted.words[i] = word_of(wanted.string, i);
            hash = (hash << 23 | hash >> 41) + wanted.words[i];
        }
        size_t slot = (hash * 0x9e3779b97f4a7c15) >> (64 - SLOT_BITS), taken;
        while ((taken = dictionary->slots[slot]) &&
               UNLIKELY(!entry_equal(&dictionary->entries[taken - 1], &wanted, words)))
            slot = (slot + 1) % COUNT_OF(dictionary->slots);
        if (UNLIKELY(!taken)) {
            if (dictionary->count == DICTIONARY_MAX) return false;
            dictionary->entries[dictionary->count] = wanted;
            taken = dictionary->slots[slot] = (uint16_t)++dictionary->count;
        }
        numbers[row] = (int32_t)taken - 1;
    }
    return true;
}

/* For strings of one byte each, such as flags: the byte is the slot. */
static void enter_as_bytes(struct dictionary *dictionary, struct strings strings, size_t begin,
                           size_t end, int32_t *numbers) {
    const uint8_t *bytes = strings.bytes + strings.offsets[0];
    for (size_t row = begin; row < end; row++) {
        uint16_t *slot = &dictionary->slots[bytes[row]];
        if (UNLIKELY(!*slot)) {
            dictionary->entries[dictionary->count].string = string_at(strings, row);
            *slot = (uint16_t)++dictionary->count;
        }
        numbers[row] = *slot - 1;
    }
}

static bool enter(struct dictionary *dictionary, struct strings strings, size_t begin, size_t end,
                  size_t longest, int32_t *numbers) {
    if (longest == 1 && strings.offsets[strings.count] - strings.offsets[0] == strings.count) {
        enter_as_bytes(dictionary, strings, begin, end, numbers);
        return true;
    }
    switch (DIV_CEIL(longest, 8)) {
    case 0:
    case 1: return enter_as_words(dictionary, strings, begin, end, 1, numbers);
    case 2: return enter_as_words(dictionary, strings, begin, end, 2, numbers);
    case 3: return enter_as_words(dictionary, strings, begin, end, 3, numbers);
    case SHORT_WORDS: return enter_as_words(dictionary, strings, begin, end, SHORT_WORDS, numbers);
    default: return enter_as_words(dictionary, strings, begin, end, 0, numbers);
    }
}

/* Numbers the strings, unless a sample or the rest shows that too few of them repeat. */
static bool dictionary_build(struct dictionary *dictionary, struct strings strings, size_t longest,
                             int32_t *numbers) {
    dictionary->count = 0;
    memset(dictionary->slots, 0, sizeof dictionary->slots);
    size_t sampled = 0, count = strings.count;
    for (size_t begin = 0; begin < count; begin += BLOCK_ROWS / SAMPLE_ROWS * SAMPLE_CLUSTER) {
        size_t end = MIN(begin + SAMPLE_CLUSTER, count);
        enter(dictionary, strings, begin, end, longest, numbers);
        sampled += end - begin;
    }
    if (sampled == SAMPLE_ROWS && dictionary->count > SAMPLE_ROWS - 2) return false;
    return enter(dictionary, strings, 0, count, longest, numbers);
}

/* Bounds */

/* The first eight bytes as a number. Strings with different heads order as those do. */
static inline uint64_t head_of(struct slice string) {
    return __builtin_bswap64(word_of(slice_of(string.data, MIN(string.size, 8)), 0));
}

struct extremes {
    struct slice min, max;
    uint64_t min_head, max_head;
};

static inline struct extremes extremes_of(struct slice string) {
    return (struct extremes){string, string, head_of(string), head_of(string)};
}

static inline void extremes_add(struct extremes *extremes, struct slice string) {
    uint64_t head = head_of(string);
    if (UNLIKELY(head <= extremes->min_head) && slice_compare(string, extremes->min) < 0) {
        extremes->min = string;
        extremes->min_head = head;
    } else if (UNLIKELY(head >= extremes->max_head) && slice_compare(string, extremes->max) > 0) {
        extremes->max = string;
        extremes->max_head = head;
    }
}

/* Compression */

static void drop_compressor(struct string_encoder *encoder) {
    free(encoder->compressor);
    encoder->compressor = NULL;
    encoder->is_stale = false;
}

/* Appends the strings compressed, or nothing if that gains too little. A table is kept for as long
 * as it does nearly as well as it first did, and can be replaced only while no block needs it. */
static bool compress(struct string_encoder *encoder, struct strings strings, uint32_t *ends,
                     struct buffer *out) {
    size_t size = strings.offsets[strings.count] - strings.offsets[0], start = out->size;
    if (encoder->is_stale && !encoder->page_uses_symbols) drop_compressor(encoder);
    bool is_new = !encoder->compressor;
    if (size < (is_new ? TRAIN_MIN_BYTES : COMPRESS_MIN_BYTES)) return false;
    if (encoder->blocks_to_skip) {
        encoder->blocks_to_skip--;
        return false;
    }
    if (is_new) encoder->compressor = compressor_train(strings);

    compressor_run(encoder->compressor, strings, ends, out);
    size_t ratio = (out->size - start) * 256 / size;
    if (is_new) encoder->trained_ratio = ratio;
    encoder->is_stale = ratio > MIN(encoder->trained_ratio * 5 / 4, USEFUL_RATIO);
    if (ratio <= USEFUL_RATIO) {
        encoder->page_uses_symbols = true;
        return true;
    }
    if (is_new) encoder->blocks_to_skip = BACK_OFF_BLOCKS;
    out->size = start;
    return false;
}

/* Bodies */

/* Returns whether they were compressed. */
static bool write_strings(struct string_encoder *encoder, struct strings strings,
                          struct buffer *out) {
    uint32_t ends[BLOCK_ROWS], first = strings.offsets[0];
    put_u32le(out, 0);
    size_t start = out->size;
    bool is_compressed = compress(encoder, strings, ends, out);
    if (!is_compressed) {
        for (size_t i = 0; i < strings.count; i++) ends[i] = strings.offsets[i + 1] - first;
        put_bytes(out, slice_of(strings.bytes + first, strings.offsets[strings.count] - first));
    }
    store_u32(out->data + start - sizeof(uint32_t), (uint32_t)(out->size - start));
    integers_write(PHYS_I32, ends, strings.count, out);
    return is_compressed;
}

static struct string_block write_entries(struct string_encoder *encoder,
                                         const struct dictionary *dictionary, struct buffer *out) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    uint32_t offsets[DICTIONARY_MAX + 1];
    CHECK(dictionary->count > 0);
    struct extremes extremes = extremes_of(dictionary->entries[0].string);
    offsets[0] = 0;
    for (size_t i = 0; i < dictionary->count; i++) {
        extremes_add(&extremes, dictionary->entries[i].string);
        put_bytes(&bytes, dictionary->entries[i].string);
        offsets[i + 1] = (uint32_t)bytes.size;
    }
    put_zeros(&bytes, STRINGS_PADDING);
    put_u16le(out, (uint16_t)dictionary->count);
    bool is_compressed =
        write_strings(encoder, (struct strings){bytes.data, offsets, dictionary->count}, out);
    return (struct string_block){BLOCK_DICTIONARY, is_compressed, extremes.min, extremes.max};
}

/* NULLs are empty, so the others lie end to end without them too. */
static struct strings without_nulls(struct strings all, const uint8_t *valid, uint32_t *offsets) {
    size_t count = 0, stray_bytes = 0;
    for (size_t row = 0; row < all.count; row++) {
        bool is_valid = bitmap_get(valid, row);
        offsets[count] = all.offsets[row];
        count += is_valid;
        stray_bytes |= string_at(all, row).size * !is_valid;
    }
    CHECK(count > 0 && stray_bytes == 0);
    offsets[count] = all.offsets[all.count];
    return (struct strings){all.bytes, offsets, count};
}

/* Spreads the numbers of the strings that are present over all rows. A NULL gets the number before
 * it, or else the first. */
static void number_nulls(int32_t *numbers, size_t present, const uint8_t *valid, size_t rows) {
    for (size_t row = rows; row-- > 0;) {
        numbers[row] = numbers[MAX(present, 1) - 1];
        present -= bitmap_get(valid, row);
    }
}

struct string_block strings_encode(struct string_encoder *encoder, struct strings strings,
                                   const uint8_t *valid, struct buffer *out) {
    uint32_t longest = 0, offsets[BLOCK_ROWS + 1];
    for (size_t i = 0; i < strings.count; i++)
        longest = MAX(longest, strings.offsets[i + 1] - strings.offsets[i]);
    CHECK(strings.count > 0 && longest <= SCHEMA_MAX_CELL);
    encoder->longest = MAX(encoder->longest, longest);
    struct strings present = valid ? without_nulls(strings, valid, offsets) : strings;

    struct dictionary dictionary;
    int32_t numbers[BLOCK_ROWS];
    if (dictionary_build(&dictionary, present, longest, numbers) &&
        dictionary.count * 2 <= strings.count) {
        if (valid) number_nulls(numbers, present.count, valid, strings.count);
        integers_write(PHYS_I32, numbers, strings.count, out);
        return write_entries(encoder, &dictionary, out);
    }
    struct extremes extremes = extremes_of(string_at(present, 0));
    for (size_t i = 1; i < present.count; i++) extremes_add(&extremes, string_at(present, i));
    return (struct string_block){BLOCK_STRINGS, write_strings(encoder, strings, out), extremes.min,
                                 extremes.max};
}

void string_encoder_release(struct string_encoder *encoder) {
    drop_compressor(encoder);
}
