#include "storage/codec/encoder.h"

#include <math.h>

#include "base/checksum.h"
#include "storage/codec/decimal.h"

enum {
    /* A page is what a point read loads: big enough to be worth a system call, and no bigger. One
     * with a symbol table is twice that, to spread the table's cost. */
    PAGE_BYTES = 32 * 1024,
    PAGE_MAX_BLOCKS = 32,

    DICTIONARY_MAX = 512,
    DICTIONARY_SLOT_BITS = 11,
    SAMPLE_CLUSTER = 8, /* Neighbours are sampled together, so that short runs show. */
    SAMPLE_ROWS = 64,

    TRAIN_MIN_BYTES = 4096,   /* Less text would not pay for a table. */
    COMPRESS_MIN_BYTES = 512, /* Less is not worth expanding, even if there is a table. */
    USEFUL_RATIO = 224,       /* Compressed bytes per 256. */
    BACK_OFF_BLOCKS = 64,
};

static bool is_valid(const struct vector *vector, size_t row) {
    return !vector->nullable || bitmap_get(vector->valid.data, row);
}

static size_t count_nulls(const struct vector *vector) {
    if (!vector->nullable) return 0;
    struct selection valid = {0};
    memcpy(valid.words, vector->valid.data, bitmap_size(vector->count));
    return vector->count - selection_count(&valid);
}

/* Gives each NULL the item before it, or else the first that there is. */
static inline void fill_nulls(const struct vector *vector, void *items, size_t size) {
    size_t source = 0;
    while (!is_valid(vector, source)) source++;
    for (size_t row = 0; row < vector->count; row++) {
        source = is_valid(vector, row) ? row : source;
        memmove((char *)items + row * size, (char *)items + source * size, size);
    }
}

static void set_bounds(struct encoder *encoder, const void *min, const void *max, size_t size) {
    put_bytes(&encoder->min, slice_of(min, size));
    put_bytes(&encoder->max, slice_of(max, size));
}

/* Numbers. Each encode_ function appends a block's body, and returns its form. */

static enum block_form encode_integers(struct encoder *encoder, const struct vector *vector,
                                       const struct bounds *bounds) {
    int64_t values[BLOCK_ROWS];
    kernels->widen[vector->physical](vector->values.data, vector->count, values);
    if (bounds->has_null) fill_nulls(vector, values, sizeof *values);
    struct integer_stats stats = integers_write(values, vector->count, &encoder->blocks);
    set_bounds(encoder, &stats.min, &stats.max, physical_width(vector->physical));
    return BLOCK_INTEGERS;
}

static enum block_form encode_wide(struct encoder *encoder, const struct vector *vector,
                                   const struct bounds *bounds) {
    __int128 values[BLOCK_ROWS];
    memcpy(values, vector->values.data, vector->count * sizeof *values);
    if (bounds->has_null) fill_nulls(vector, values, sizeof *values);
    int64_t low[BLOCK_ROWS], high[BLOCK_ROWS];
    __int128 min = values[0], max = values[0];
    for (size_t i = 0; i < vector->count; i++) {
        min = MIN(min, values[i]);
        max = MAX(max, values[i]);
        low[i] = (int64_t)values[i];
        high[i] = (int64_t)(values[i] >> 64);
    }
    set_bounds(encoder, &min, &max, sizeof min);
    integers_write(low, vector->count, &encoder->blocks);
    if (min >= INT64_MIN && max <= INT64_MAX) return BLOCK_INTEGERS;
    integers_write(high, vector->count, &encoder->blocks);
    return BLOCK_HALVES;
}

static void bound_floats(struct encoder *encoder, enum physical physical, const int64_t *bits,
                         size_t count, struct bounds *bounds) {
    double min = INFINITY, max = -INFINITY;
    size_t nans = 0;
    for (size_t i = 0; i < count; i++) {
        double value = decimal_to_double(physical, bits[i]);
        min = value < min ? value : min;
        max = value > max ? value : max;
        nans += isnan(value) != 0;
    }
    bounds->has_nan = nans > 0;
    bounds->has_value = nans < count;
    if (!bounds->has_value) return;
    if (physical == PHYS_F64)
        set_bounds(encoder, &min, &max, sizeof min);
    else
        set_bounds(encoder, &(float){(float)min}, &(float){(float)max}, sizeof(float));
}

static enum block_form encode_floats(struct encoder *encoder, const struct vector *vector,
                                     struct bounds *bounds) {
    int64_t bits[BLOCK_ROWS], digits[BLOCK_ROWS], corrections[BLOCK_ROWS];
    size_t count = vector->count;
    kernels->widen[vector->physical](vector->values.data, count, bits);
    if (bounds->has_null) fill_nulls(vector, bits, sizeof *bits);
    bound_floats(encoder, vector->physical, bits, count, bounds);

    struct buffer *out = &encoder->blocks;
    size_t start = out->size;
    unsigned exponent;
    if (decimal_choose(vector->physical, bits, count, &exponent)) {
        decimal_split(vector->physical, bits, count, exponent, digits, corrections);
        put_u8(out, (uint8_t)exponent);
        integers_write(digits, count, out);
        integers_write(corrections, count, out);
        if (out->size - start < vector->values.size) return BLOCK_DECIMALS;
        out->size = start; /* The sample misled. */
    }
    integers_write(bits, count, out);
    return BLOCK_INTEGERS;
}

/* Strings */

/* The first eight bytes, filled up with zeros. The vector is padded, so the load is safe. */
static inline uint64_t head_of(struct slice string) {
    uint64_t word = load_u64(string.data);
    return string.size >= 8 ? word : word & (((uint64_t)1 << (8 * string.size)) - 1);
}

struct dictionary {
    size_t count;
    struct slice entries[DICTIONARY_MAX];
    uint64_t heads[DICTIONARY_MAX];
    uint16_t slots[1 << DICTIONARY_SLOT_BITS]; /* An entry's number plus one. */
};

/* The string's entry number, or -1 if it is new and the dictionary is full. */
static inline int64_t dictionary_enter(struct dictionary *dictionary, struct slice string) {
    uint64_t head = head_of(string), hash = head + string.size;
    if (string.size > 16)
        hash = checksum(string);
    else if (string.size > 8)
        hash += __builtin_bswap64(load_u64(string.data + string.size - 8));
    size_t slot = (hash * 0x9e3779b97f4a7c15) >> (64 - DICTIONARY_SLOT_BITS);
    for (; dictionary->slots[slot]; slot = (slot + 1) % COUNT_OF(dictionary->slots)) {
        size_t number = dictionary->slots[slot] - 1U;
        struct slice entry = dictionary->entries[number];
        if (dictionary->heads[number] == head && entry.size == string.size &&
            (string.size <= 8 || slice_equal(entry, string)))
            return (int64_t)number;
    }
    if (dictionary->count == DICTIONARY_MAX) return -1;
    dictionary->entries[dictionary->count] = string;
    dictionary->heads[dictionary->count] = head;
    dictionary->slots[slot] = (uint16_t)++dictionary->count;
    return (int64_t)dictionary->count - 1;
}

/* Numbers the strings, unless a sample or the rest shows that too few of them repeat. */
static bool dictionary_build(struct dictionary *dictionary, const struct slice *strings,
                             size_t count, int64_t *numbers) {
    dictionary->count = 0;
    memset(dictionary->slots, 0, sizeof dictionary->slots);
    size_t sampled = 0;
    for (size_t start = 0; start < count; start += BLOCK_ROWS / SAMPLE_ROWS * SAMPLE_CLUSTER)
        for (size_t i = start; i < MIN(start + SAMPLE_CLUSTER, count); i++, sampled++)
            dictionary_enter(dictionary, strings[i]);
    if (sampled == SAMPLE_ROWS && dictionary->count > SAMPLE_ROWS - 2) return false;

    for (size_t i = 0; i < count; i++) {
        numbers[i] = dictionary_enter(dictionary, strings[i]);
        if (numbers[i] < 0) return false;
    }
    return dictionary->count * 2 <= count;
}

static void bound_strings(struct encoder *encoder, const struct slice *strings, size_t count) {
    CHECK(count > 0);
    struct slice min = strings[0], max = min;
    uint64_t min_head = __builtin_bswap64(head_of(min)), max_head = min_head;
    for (size_t i = 1; i < count; i++) {
        uint64_t head = __builtin_bswap64(head_of(strings[i]));
        if (head <= min_head && slice_compare(strings[i], min) < 0) {
            min = strings[i];
            min_head = head;
        } else if (head >= max_head && slice_compare(strings[i], max) > 0) {
            max = strings[i];
            max_head = head;
        }
    }
    put_bytes(&encoder->min, slice_of(min.data, MIN(min.size, BOUND_MAX_SIZE)));
    /* A prefix is above the string once its last byte is raised, so it cannot end in 0xff. */
    size_t kept = MIN(max.size, BOUND_MAX_SIZE);
    while (kept < max.size && max.data[kept - 1] == 0xff) kept++;
    put_bytes(&encoder->max, slice_of(max.data, kept));
    if (kept < max.size) encoder->max.data[kept - 1]++;
}

static void drop_compressor(struct encoder *encoder) {
    free(encoder->compressor);
    encoder->compressor = NULL;
    encoder->is_stale = false;
}

/* Appends the strings compressed, or nothing if that gains too little. A table is kept for as long
 * as it does nearly as well as it first did, and can be replaced only while no block needs it. */
static bool compress_strings(struct encoder *encoder, const struct slice *strings, size_t count,
                             size_t size, int64_t *ends) {
    if (encoder->is_stale && !encoder->page_uses_symbols) drop_compressor(encoder);
    bool is_new = !encoder->compressor;
    if (size < (is_new ? TRAIN_MIN_BYTES : COMPRESS_MIN_BYTES)) return false;
    if (encoder->blocks_to_skip) {
        encoder->blocks_to_skip--;
        return false;
    }
    if (is_new) encoder->compressor = compressor_train(strings, count);

    size_t start = encoder->blocks.size;
    compressor_run(encoder->compressor, strings, count, ends, &encoder->blocks);
    size_t ratio = (encoder->blocks.size - start) * 256 / size;
    if (is_new) encoder->trained_ratio = ratio;
    encoder->is_stale = ratio > MIN(encoder->trained_ratio * 5 / 4, USEFUL_RATIO);
    if (ratio <= USEFUL_RATIO) {
        encoder->page_uses_symbols = true;
        return true;
    }
    if (is_new) encoder->blocks_to_skip = BACK_OFF_BLOCKS;
    encoder->blocks.size = start;
    return false;
}

/* Returns whether they were compressed. */
static bool write_strings(struct encoder *encoder, const struct slice *strings, size_t count) {
    struct buffer *out = &encoder->blocks;
    int64_t ends[BLOCK_ROWS];
    size_t size = 0, longest = 0;
    for (size_t i = 0; i < count; i++) {
        size += strings[i].size;
        longest = MAX(longest, strings[i].size);
    }
    CHECK(longest <= SCHEMA_MAX_CELL);

    put_u32le(out, 0);
    size_t start = out->size;
    bool is_compressed = compress_strings(encoder, strings, count, size, ends);
    for (size_t i = 0; !is_compressed && i < count; i++) {
        put_bytes(out, strings[i]);
        ends[i] = (int64_t)(out->size - start);
    }
    store_u32(out->data + start - sizeof(uint32_t), (uint32_t)(out->size - start));
    integers_write(ends, count, out);
    return is_compressed;
}

static enum block_form encode_strings(struct encoder *encoder, struct vector *vector,
                                      const struct bounds *bounds, bool *is_compressed) {
    memset(buffer_reserve(&vector->bytes, SYMBOL_MAX_SIZE), 0, SYMBOL_MAX_SIZE);
    const uint32_t *offsets = (const uint32_t *)vector->values.data;
    struct slice strings[BLOCK_ROWS];
    size_t count = vector->count;
    CHECK(count > 0);
    for (size_t i = 0; i < count; i++)
        strings[i] = slice_of(vector->bytes.data + offsets[i], offsets[i + 1] - offsets[i]);
    if (bounds->has_null) fill_nulls(vector, strings, sizeof *strings);

    struct dictionary dictionary;
    int64_t numbers[BLOCK_ROWS];
    if (dictionary_build(&dictionary, strings, count, numbers)) {
        bound_strings(encoder, dictionary.entries, dictionary.count);
        integers_write(numbers, count, &encoder->blocks);
        put_u16le(&encoder->blocks, (uint16_t)dictionary.count);
        *is_compressed = write_strings(encoder, dictionary.entries, dictionary.count);
        return BLOCK_DICTIONARY;
    }
    bound_strings(encoder, strings, count);
    for (size_t i = 0; bounds->has_null && i < count; i++) strings[i].size *= is_valid(vector, i);
    *is_compressed = write_strings(encoder, strings, count);
    return BLOCK_STRINGS;
}

/* Pages */

struct bounds encoder_add(struct encoder *encoder, struct vector *vector) {
    CHECK(vector->count > 0 && vector->count <= BLOCK_ROWS);
    size_t nulls = count_nulls(vector), header = encoder->blocks.size;
    struct bounds bounds = {.has_null = nulls > 0, .has_value = nulls < vector->count};
    bool has_bitmap = bounds.has_null && bounds.has_value, is_compressed = false;
    encoder->min.size = encoder->max.size = 0;
    put_zeros(&encoder->blocks, 2);
    if (has_bitmap)
        put_bytes(&encoder->blocks, slice_of(vector->valid.data, bitmap_size(vector->count)));

    enum block_form form;
    if (!bounds.has_value)
        form = BLOCK_NULLS;
    else if (vector->physical <= PHYS_I64)
        form = encode_integers(encoder, vector, &bounds);
    else if (vector->physical == PHYS_I128)
        form = encode_wide(encoder, vector, &bounds);
    else if (vector->physical != PHYS_BYTES)
        form = encode_floats(encoder, vector, &bounds);
    else
        form = encode_strings(encoder, vector, &bounds, &is_compressed);

    encoder->blocks.data[header] = (uint8_t)form;
    encoder->blocks.data[header + 1] =
        (has_bitmap ? BLOCK_HAS_NULLS : 0) | (is_compressed ? BLOCK_IS_COMPRESSED : 0);
    encoder->block_count++;
    bounds.min = buffer_slice(&encoder->min);
    bounds.max = buffer_slice(&encoder->max);
    return bounds;
}

bool encoder_page_is_full(const struct encoder *encoder) {
    size_t limit = encoder->page_uses_symbols ? 2 * PAGE_BYTES : PAGE_BYTES;
    return encoder->blocks.size >= limit || encoder->block_count >= PAGE_MAX_BLOCKS;
}

void encoder_take_page(struct encoder *encoder, struct buffer *out) {
    put_u8(out, encoder->page_uses_symbols);
    if (encoder->page_uses_symbols) compressor_write_table(encoder->compressor, out);
    put_bytes(out, buffer_slice(&encoder->blocks));
    encoder->blocks.size = encoder->block_count = 0;
    encoder->page_uses_symbols = false;
}

void encoder_release(struct encoder *encoder) {
    buffer_release(&encoder->blocks);
    buffer_release(&encoder->min);
    buffer_release(&encoder->max);
    drop_compressor(encoder);
}
