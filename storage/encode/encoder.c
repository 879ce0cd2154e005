#include "storage/encode/encoder.h"

#include "storage/encode/decimals.h"
#include "storage/encode/kernels.h"

enum {
    /* A page is what a point read loads: big enough to be worth a system call, and no bigger. One
     * with a symbol table is twice that, to spread the table's cost. */
    PAGE_BYTES = 32 * 1024,
    PAGE_MAX_BLOCKS = 32,
};

/* One block of a vector. */
struct cells {
    enum physical physical;
    size_t count;
    const void *values;   /* Or the offsets of strings. */
    const uint8_t *valid; /* NULL if every row is. */
};

/* Returns how many of the rows are valid. */
static size_t copy_validity(const struct vector *vector, size_t first, size_t count,
                            struct selection *valid) {
    uint64_t words[SELECTION_WORDS + 1] = {0};
    size_t shift = first % 8;
    memcpy(words, vector->valid.data + first / 8, bitmap_size(shift + count));
    selection_set_range(valid, 0, count);
    for (size_t i = 0; i < SELECTION_WORDS; i++)
        valid->words[i] &= words[i] >> shift | words[i + 1] << (63 - shift) << 1;
    return selection_count(valid);
}

/* Gives each NULL the item before it, or else the first that there is. */
static inline void fill_nulls(const struct cells *cells, void *items, size_t size) {
    size_t source = 0;
    while (!bitmap_get(cells->valid, source)) source++;
    for (size_t row = 0; row < cells->count; row++) {
        source = bitmap_get(cells->valid, row) ? row : source;
        memmove((char *)items + row * size, (char *)items + source * size, size);
    }
}

/* The cells as 64-bit integers, or the bits of floats, with no NULLs. May use room. */
static const int64_t *widen(const struct cells *cells, int64_t *room) {
    if (!cells->valid && physical_width(cells->physical) == sizeof *room) return cells->values;
    kernels->widen[cells->physical](cells->values, cells->count, room);
    if (cells->valid) fill_nulls(cells, room, sizeof *room);
    return room;
}

static void set_bounds(struct encoder *encoder, const void *min, const void *max, size_t size) {
    put_bytes(&encoder->min, slice_of(min, size));
    put_bytes(&encoder->max, slice_of(max, size));
}

/* Each encode_ function appends a block's body, and returns its form. */

static enum block_form encode_integers(struct encoder *encoder, const struct cells *cells) {
    int64_t room[BLOCK_ROWS];
    struct buffer *out = &encoder->blocks;
    struct integer_range range =
        cells->valid ? integers_write(PHYS_I64, widen(cells, room), cells->count, out)
                     : integers_write(cells->physical, cells->values, cells->count, out);
    set_bounds(encoder, &range.min, &range.max, physical_width(cells->physical));
    return BLOCK_INTEGERS;
}

static enum block_form encode_wide(struct encoder *encoder, const struct cells *cells) {
    __int128 values[BLOCK_ROWS];
    memcpy(values, cells->values, cells->count * sizeof *values);
    if (cells->valid) fill_nulls(cells, values, sizeof *values);
    int64_t low[BLOCK_ROWS], high[BLOCK_ROWS];
    __int128 min = values[0], max = values[0];
    for (size_t i = 0; i < cells->count; i++) {
        min = MIN(min, values[i]);
        max = MAX(max, values[i]);
        low[i] = (int64_t)values[i];
        high[i] = (int64_t)(values[i] >> 64);
    }
    set_bounds(encoder, &min, &max, sizeof min);
    integers_write(PHYS_I64, low, cells->count, &encoder->blocks);
    if (min >= INT64_MIN && max <= INT64_MAX) return BLOCK_INTEGERS;
    integers_write(PHYS_I64, high, cells->count, &encoder->blocks);
    return BLOCK_HALVES;
}

static void bound_floats(struct encoder *encoder, enum physical physical, const int64_t *bits,
                         size_t count, struct bounds *bounds) {
    struct float_range range = kernels->encoding->bound_floats(physical, bits, count);
    bounds->has_nan = range.nans > 0;
    bounds->has_value = range.nans < count;
    if (!bounds->has_value) return;
    if (physical == PHYS_F64)
        set_bounds(encoder, &range.min, &range.max, sizeof(double));
    else
        set_bounds(encoder, &(float){(float)range.min}, &(float){(float)range.max}, sizeof(float));
}

static enum block_form encode_floats(struct encoder *encoder, const struct cells *cells,
                                     struct bounds *bounds) {
    int64_t room[BLOCK_ROWS], digits[BLOCK_ROWS], corrections[BLOCK_ROWS];
    const int64_t *bits = widen(cells, room);
    size_t count = cells->count;
    bound_floats(encoder, cells->physical, bits, count, bounds);

    struct buffer *out = &encoder->blocks;
    size_t start = out->size;
    unsigned exponent;
    if (decimal_choose(cells->physical, bits, count, &exponent)) {
        decimal_split(cells->physical, bits, count, exponent, digits, corrections);
        put_u8(out, (uint8_t)exponent);
        integers_write(PHYS_I64, digits, count, out);
        integers_write(PHYS_I64, corrections, count, out);
        if (out->size - start < count * physical_width(cells->physical)) return BLOCK_DECIMALS;
        out->size = start; /* The sample misled. */
    }
    integers_write(PHYS_I64, bits, count, out);
    return BLOCK_INTEGERS;
}

static void bound_strings(struct encoder *encoder, struct slice min, struct slice max) {
    put_bytes(&encoder->min, slice_of(min.data, MIN(min.size, BOUND_MAX_SIZE)));
    /* A prefix is above the string once its last byte is raised, so it cannot end in 0xff. */
    size_t kept = MIN(max.size, BOUND_MAX_SIZE);
    while (kept < max.size && max.data[kept - 1] == 0xff) kept++;
    put_bytes(&encoder->max, slice_of(max.data, kept));
    if (kept < max.size) encoder->max.data[kept - 1]++;
}

static enum block_form encode_strings(struct encoder *encoder, const struct cells *cells,
                                      struct buffer *bytes, bool *is_compressed) {
    memset(buffer_reserve(bytes, STRINGS_PADDING), 0, STRINGS_PADDING);
    struct strings strings = {bytes->data, cells->values, cells->count};
    struct string_block block =
        strings_encode(&encoder->strings, strings, cells->valid, &encoder->blocks);
    bound_strings(encoder, block.min, block.max);
    *is_compressed = block.is_compressed;
    return block.form;
}

/* Pages */

struct bounds encoder_add(struct encoder *encoder, struct vector *vector, size_t first) {
    CHECK(first < vector->count);
    size_t width = physical_width(vector->physical) ?: sizeof(uint32_t);
    struct cells cells = {vector->physical, MIN(vector->count - first, BLOCK_ROWS),
                          vector->values.data + first * width, NULL};
    struct selection valid;
    size_t present =
        vector->nullable ? copy_validity(vector, first, cells.count, &valid) : cells.count;
    struct bounds bounds = {.has_null = present != cells.count, .has_value = present != 0};
    if (bounds.has_null && bounds.has_value) cells.valid = (const uint8_t *)valid.words;

    size_t header = encoder->blocks.size;
    encoder->min.size = encoder->max.size = 0;
    put_zeros(&encoder->blocks, 2);
    if (cells.valid) put_bytes(&encoder->blocks, slice_of(cells.valid, bitmap_size(cells.count)));

    enum block_form form;
    bool is_compressed = false;
    if (!bounds.has_value)
        form = BLOCK_NULLS;
    else if (cells.physical <= PHYS_I64)
        form = encode_integers(encoder, &cells);
    else if (cells.physical == PHYS_I128)
        form = encode_wide(encoder, &cells);
    else if (cells.physical != PHYS_BYTES)
        form = encode_floats(encoder, &cells, &bounds);
    else
        form = encode_strings(encoder, &cells, &vector->bytes, &is_compressed);

    encoder->blocks.data[header] = (uint8_t)form;
    encoder->blocks.data[header + 1] =
        (cells.valid ? BLOCK_HAS_NULLS : 0) | (is_compressed ? BLOCK_IS_COMPRESSED : 0);
    encoder->block_count++;
    bounds.min = buffer_slice(&encoder->min);
    bounds.max = buffer_slice(&encoder->max);
    return bounds;
}

bool encoder_page_is_full(const struct encoder *encoder) {
    size_t limit = encoder->strings.page_uses_symbols ? 2 * PAGE_BYTES : PAGE_BYTES;
    return encoder->blocks.size >= limit || encoder->block_count >= PAGE_MAX_BLOCKS;
}

void encoder_take_page(struct encoder *encoder, struct buffer *out) {
    struct string_encoder *strings = &encoder->strings;
    put_u8(out, strings->page_uses_symbols);
    if (strings->page_uses_symbols) compressor_write_table(strings->compressor, out);
    put_bytes(out, buffer_slice(&encoder->blocks));
    encoder->blocks.size = encoder->block_count = 0;
    strings->page_uses_symbols = false;
}

void encoder_release(struct encoder *encoder) {
    buffer_release(&encoder->blocks);
    buffer_release(&encoder->min);
    buffer_release(&encoder->max);
    string_encoder_release(&encoder->strings);
}
