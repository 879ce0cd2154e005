#include "lake/rows/order/curve.h"

#include <inttypes.h>

#include "base/random.h"
#include "lake/rows/layout.h"

enum {
    BITS = 16,           /* Of a rank. */
    SAMPLED_BYTES = 255, /* Values that agree this far have one rank. */
    MIN_SAMPLES = 128,
    MAX_SAMPLES = 8192,
};

struct sample {
    uint8_t size, bytes[SAMPLED_BYTES];
};

struct dimension {
    size_t column;
    struct sample *samples; /* Until they are ranked. */
    struct vector values;   /* Then, the distinct ones in order... */
    uint32_t *below;        /* ...and how many were below each; and at the end, how many in all. */
};

struct curve_keys {
    enum curve curve;
    const struct schema *schema;
    struct dimension dimensions[CLUSTERING_MAX_COLUMNS];
    size_t dimension_count;
    size_t most_samples;
    uint64_t rows_seen;
    struct random random;
    struct buffer value;
};

struct error *curve_keys_new(const struct clustering *clustering, const struct schema *schema,
                             size_t memory_bytes, struct curve_keys **out) {
    size_t count = clustering->column_count;
    CHECK(count > 0 && count <= CLUSTERING_MAX_COLUMNS);
    size_t affordable = memory_bytes / count / sizeof(struct sample);
    struct curve_keys curve = {count > 1 ? clustering->curve : CURVE_SORT, schema,
                               .dimension_count = count,
                               .most_samples = MIN(MAX(affordable, MIN_SAMPLES), MAX_SAMPLES)};
    for (size_t i = 0; i < count; i++) {
        int column = schema_find_id(schema, clustering->column_ids[i]);
        if (column < 0)
            return error_new(ERR_MISMATCH,
                             "the table has no column of id %" PRIu32 " to cluster by",
                             clustering->column_ids[i]);
        curve.dimensions[i].column = (size_t)column;
    }
    for (size_t i = 0; curve_keys_need_sample(&curve) && i < count; i++)
        curve.dimensions[i].samples = xcalloc(curve.most_samples, sizeof(struct sample));
    *out = xmemdup(&curve, sizeof curve);
    return NULL;
}

void curve_keys_free(struct curve_keys *curve) {
    if (!curve) return;
    for (size_t i = 0; i < curve->dimension_count; i++) {
        free(curve->dimensions[i].samples);
        vector_release(&curve->dimensions[i].values);
        free(curve->dimensions[i].below);
    }
    buffer_release(&curve->value);
    free(curve);
}

bool curve_keys_need_sample(const struct curve_keys *curve) {
    return curve->curve != CURVE_SORT;
}

/* Values */

/* An integer that orders as the number does. */
static int64_t real_as_integer(double real) {
    if (__builtin_isnan(real)) return INT64_MAX;
    int64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits < 0 ? -(bits & INT64_MAX) : bits;
}

/* Appends bytes that order as the cell does, and that no other cell's begin with. */
static void put_comparable(struct buffer *out, const struct vector *vector, size_t row) {
    struct cell cell = vector_cell(vector, row);
    if (vector->nullable) put_u8(out, cell.state == CELL_VALUE);
    if (cell.state != CELL_VALUE) return;
    if (vector->physical == PHYS_F32 || vector->physical == PHYS_F64) {
        int64_t integer = real_as_integer(value_to_real(cell_value(cell)));
        key_append(out, PHYS_I64, slice_of(&integer, sizeof integer), false);
    } else {
        key_append(out, vector->physical, cell_value(cell), false);
    }
}

/* Good until the next call. */
static struct slice sampled_form(struct curve_keys *curve, const struct vector *vector,
                                 size_t row) {
    curve->value.size = 0;
    put_comparable(&curve->value, vector, row);
    return slice_of(curve->value.data, MIN(curve->value.size, SAMPLED_BYTES));
}

/* Ranks */

/* A reservoir: each row so far is equally likely to be in it. */
void curve_keys_sample(struct curve_keys *curve, const struct batch *batch) {
    for (size_t row = 0; row < batch->row_count; row++) {
        uint64_t slot = curve->rows_seen++;
        if (slot >= curve->most_samples) slot = random_below(&curve->random, curve->rows_seen);
        for (size_t i = 0; slot < curve->most_samples && i < curve->dimension_count; i++) {
            struct dimension *dimension = &curve->dimensions[i];
            struct slice value = sampled_form(curve, &batch->columns[dimension->column], row);
            dimension->samples[slot].size = (uint8_t)value.size;
            copy_bytes(dimension->samples[slot].bytes, value.data, value.size);
        }
    }
}

static struct slice sample_value(const struct sample *sample) {
    return slice_of(sample->bytes, sample->size);
}

static int by_value(const void *a, const void *b) {
    return slice_compare(sample_value(a), sample_value(b));
}

static void rank_samples(struct dimension *dimension, size_t count) {
    struct sample *samples AUTO_FREE = dimension->samples;
    dimension->samples = NULL;
    qsort(samples, count, sizeof *samples, by_value);
    vector_init(&dimension->values, PHYS_BYTES, false);
    dimension->below = xcalloc(count + 1, sizeof *dimension->below);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && by_value(&samples[i - 1], &samples[i]) == 0) continue;
        dimension->below[dimension->values.count] = (uint32_t)i;
        vector_append(&dimension->values, cell_of(sample_value(&samples[i])));
    }
    dimension->below[dimension->values.count] = (uint32_t)count;
}

/* Equal samples all get the middle of their ranks. With the lowest, the top bit might not part a
 * column of two values. */
static uint16_t rank_of(const struct dimension *dimension, struct slice value) {
    const struct vector *values = &dimension->values;
    size_t low = keys_seek(values, 0, value);
    size_t high = low + (low < values->count && slice_equal(key_at(values, low), value));
    uint64_t sum = dimension->below[low] + dimension->below[high];
    return (uint16_t)(sum * UINT16_MAX / 2 / dimension->below[values->count]);
}

/* Curves */

/* Skilling's transform ("Programming the Hilbert curve", 2004). From the top level down, it undoes
 * the turn and the reflection of the sub-cube that the point is in. What is left is a Gray code,
 * and once that is decoded, the interleaved bits count the steps along the curve. */
static void hilbert_transpose(unsigned *point, size_t count) {
    for (unsigned bit = 1U << (BITS - 1); bit > 1; bit /= 2) {
        for (size_t i = 0; i < count; i++) {
            unsigned lower = bit - 1, reflected = point[i] & bit ? lower : 0;
            unsigned exchanged = (point[0] ^ point[i]) & (lower ^ reflected);
            point[0] ^= reflected | exchanged;
            point[i] ^= exchanged;
        }
    }
    for (size_t i = 1; i < count; i++) point[i] ^= point[i - 1];
    unsigned carried = 0;
    for (unsigned above = point[count - 1] / 2; above; above /= 2) carried ^= above;
    for (size_t i = 0; i < count; i++) point[i] ^= carried;
}

void curve_place(enum curve curve, const uint16_t *point, size_t count, struct buffer *out) {
    unsigned axes[CLUSTERING_MAX_COLUMNS] = {0};
    CHECK(count > 0 && count <= CLUSTERING_MAX_COLUMNS);
    for (size_t i = 0; i < count; i++) axes[i] = point[i];
    if (curve == CURVE_HILBERT) hilbert_transpose(axes, count);
    unsigned __int128 place = 0;
    for (int bit = BITS - 1; bit >= 0; bit--)
        for (size_t i = 0; i < count; i++) place = place << 1 | (axes[i] >> bit & 1);
    for (size_t byte = 2 * count; byte-- > 0;) put_u8(out, (uint8_t)(place >> 8 * byte));
}

static void put_place(struct curve_keys *curve, const struct batch *batch, size_t row,
                      struct buffer *out) {
    uint16_t point[CLUSTERING_MAX_COLUMNS] = {0};
    for (size_t i = 0; i < curve->dimension_count; i++) {
        struct dimension *dimension = &curve->dimensions[i];
        if (dimension->samples) rank_samples(dimension, MIN(curve->rows_seen, curve->most_samples));
        point[i] = rank_of(dimension, sampled_form(curve, &batch->columns[dimension->column], row));
    }
    curve_place(curve->curve, point, curve->dimension_count, out);
}

void curve_keys_append(struct curve_keys *curve, const struct batch *batch, struct vector *out) {
    for (size_t row = 0; row < batch->row_count; row++) {
        if (curve->curve != CURVE_SORT) put_place(curve, batch, row, &out->bytes);
        for (size_t i = 0; curve->curve == CURVE_SORT && i < curve->dimension_count; i++)
            put_comparable(&out->bytes, &batch->columns[curve->dimensions[i].column], row);
        row_key(curve->schema, batch, row, &out->bytes);
        put_u32le(&out->values, (uint32_t)out->bytes.size);
    }
    out->count += batch->row_count;
}
