#include "tests/unit/codec/samples.h"

#include <float.h>
#include <math.h>

/* What stays the same throughout one column. */
struct recipe {
    enum physical physical;
    uint64_t base, spread, step;
    double scale;
    size_t max_text;
};

static void put_words(struct random *random, struct buffer *out) {
    static const char *const words[] = {"the ",   "quick ", "parcel ",   "was ",  "left ",
                                        "at ",    "depot ", "northern ", "gate ", "unclaimed ",
                                        "again ", "by ",    "Zoë ",      "on ",   "Tuesday "};
    for (size_t n = 2 + random_below(random, 8); n; n--)
        put_bytes(out, slice_of_text(words[random_below(random, COUNT_OF(words))]));
}

/* The value that stands for a number: itself, a decimal, or text that the number decides. */
static void put_numbered(const struct recipe *recipe, uint64_t number, struct buffer *out) {
    double real = (double)(int32_t)number / recipe->scale;
    if (recipe->physical == PHYS_BYTES)
        put_words(&(struct random){number}, out);
    else if (recipe->physical == PHYS_F32)
        put_bytes(out, slice_of(&(float){(float)real}, 4));
    else if (recipe->physical == PHYS_F64)
        put_bytes(out, slice_of(&real, 8));
    else
        put_bytes(out, slice_of(&(__int128){(int64_t)number}, physical_width(recipe->physical)));
}

static void put_noise(struct random *random, enum physical physical, struct buffer *out) {
    size_t size = physical == PHYS_BYTES ? random_below(random, 40) : physical_width(physical);
    for (; size; size--) put_u8(out, (uint8_t)random_next(random));
}

static void put_limit(struct random *random, enum physical physical, struct buffer *out) {
    static const double reals[] = {0.0, -0.0,    INFINITY, -INFINITY,
                                   NAN, DBL_MAX, -DBL_MAX, DBL_TRUE_MIN};
    static const float singles[] = {0.0F, -0.0F,   INFINITY, -INFINITY,
                                    NAN,  FLT_MAX, -FLT_MAX, FLT_TRUE_MIN};
    static const uint8_t bytes[] = {0x00, 0xff, 0x7f, 0x80, 0xfe};
    size_t size = physical_width(physical), pick = random_below(random, COUNT_OF(reals));
    if ((physical == PHYS_F32 || physical == PHYS_F64) && !random_one_in(random, 4)) {
        put_bytes(out, slice_of(size == 4 ? (const void *)&singles[pick] : &reals[pick], size));
        return;
    }
    /* 00s or ffs under any top byte give the extremes of every integer, and NaNs with payloads. */
    if (physical == PHYS_BYTES)
        size = random_one_in(random, 700) ? SCHEMA_MAX_CELL : random_below(random, 40);
    if (size == 0) return;
    memset(buffer_extend(out, size), bytes[random_below(random, 2)], size);
    out->data[out->size - 1] = bytes[random_below(random, COUNT_OF(bytes))];
}

static void put_shaped(struct random *random, const struct recipe *recipe, enum shape shape,
                       uint64_t *last, struct buffer *out) {
    uint64_t offset = random_next(random) & recipe->spread;
    if (shape == SHAPE_OUTLIERS) shape = random_one_in(random, 200) ? SHAPE_LIMITS : SHAPE_FRAME;
    switch (shape) {
    case SHAPE_NOISE: put_noise(random, recipe->physical, out); return;
    case SHAPE_LIMITS: put_limit(random, recipe->physical, out); return;
    case SHAPE_FRAME: *last = recipe->base + offset; break;
    case SHAPE_STEPPED: *last = recipe->base + offset % 4096 * recipe->step; break;
    case SHAPE_ASCENDING: *last += 1 + random_below(random, 8); break;
    case SHAPE_RUNS: *last = random_one_in(random, 20) ? random_next(random) : *last; break;
    case SHAPE_FEW:
        *last = random_next(&(struct random){recipe->base + random_below(random, 7)});
        break;
    default: break;
    }
    put_numbered(recipe, *last, out);
}

void sample_column(struct random *random, enum shape shape, size_t count, struct vector *out) {
    static const unsigned null_percents[] = {0, 3, 3, 50, 97, 100};
    struct recipe recipe = {.physical = out->physical};
    recipe.base = (uint64_t)((int64_t)random_next(random) >> (1 + random_below(random, 63)));
    recipe.spread = UINT64_MAX >> random_below(random, 64);
    recipe.step = 2 + random_below(random, random_one_in(random, 2) ? 1000 : (uint64_t)1 << 40);
    recipe.scale = pow(10, (double)random_below(random, 5));
    recipe.max_text = shape == SHAPE_FEW ? (size_t)1 << random_below(random, 7) : SIZE_MAX;
    unsigned null_percent =
        out->nullable ? null_percents[random_below(random, COUNT_OF(null_percents))] : 0;

    struct buffer value CLEANUP(buffer_release) = {0};
    uint64_t last = recipe.base;
    for (size_t i = 0; i < count; i++) {
        value.size = 0;
        put_shaped(random, &recipe, shape, &last, &value);
        if (out->physical == PHYS_BYTES) value.size = MIN(value.size, recipe.max_text);
        bool is_null = random_below(random, 100) < null_percent;
        vector_append(out, is_null ? cell_null() : cell_of(buffer_slice(&value)));
    }
}

static struct slice sample_value(struct random *random, const struct vector *column,
                                 struct arena *arena) {
    struct buffer value CLEANUP(buffer_release) = {0};
    do {
        value.size = 0;
        struct cell cell = vector_cell(column, random_below(random, column->count));
        if (cell.state == CELL_NULL || random_one_in(random, 6)) {
            put_limit(random, column->physical, &value);
            continue;
        }
        put_bytes(&value, cell_value(cell));
        if (value.size && random_one_in(random, 3)) value.data[0] += random_below(random, 3) - 1;
    } while (value_is_nan(column->physical, buffer_slice(&value)));
    return arena_copy(arena, buffer_slice(&value));
}

static void sample_list(struct random *random, const struct vector *column, struct arena *arena,
                        struct predicate *out) {
    size_t tries = random_below(random, random_one_in(random, 3) ? 40 : 4), count = 0;
    struct slice *values = ARENA_NEW(arena, struct slice, tries + 1);
    for (; tries; tries--) {
        struct slice value = sample_value(random, column, arena);
        size_t at = 0;
        while (at < count && value_compare(column->physical, values[at], value) < 0) at++;
        if (at < count && value_compare(column->physical, values[at], value) == 0) continue;
        memmove(values + at + 1, values + at, (count++ - at) * sizeof *values);
        values[at] = value;
    }
    *out = (struct predicate){.kind = PREDICATE_IN, .values = values, .value_count = count};
}

struct predicate sample_predicate(struct random *random, const struct vector *column,
                                  struct arena *arena) {
    struct predicate predicate = {.kind = PREDICATE_RANGE};
    uint64_t choice = random_below(random, 12);
    if (choice < 2) {
        predicate.kind = choice ? PREDICATE_IS_NULL : PREDICATE_IS_NOT_NULL;
    } else if (choice < 6) {
        sample_list(random, column, arena, &predicate);
    } else {
        if (choice != 6) predicate.lower = cell_of(sample_value(random, column, arena));
        if (choice != 7) predicate.upper = cell_of(sample_value(random, column, arena));
    }
    return predicate;
}

void sample_selection(struct random *random, size_t count, struct selection *out) {
    static const unsigned per_thousand[] = {1000, 1000, 900, 300, 30, 3};
    unsigned density = per_thousand[random_below(random, COUNT_OF(per_thousand))];
    *out = (struct selection){0};
    for (size_t row = 0; row < count; row++)
        if (random_below(random, 1000) < density) selection_add(out, row);
}

void assert_vectors_equal(const struct vector *got, const struct vector *wanted) {
    assert_int_equal(got->count, wanted->count);
    assert_slice_equal(buffer_slice(&got->values), buffer_slice(&wanted->values));
    assert_slice_equal(buffer_slice(&got->bytes), buffer_slice(&wanted->bytes));
    assert_slice_equal(buffer_slice(&got->valid), buffer_slice(&wanted->valid));
}

void assert_filtered(const struct vector *column, size_t first, const struct predicate *predicate,
                     const struct selection *before, const struct selection *after) {
    for (size_t row = 0; row < BLOCK_ROWS; row++) {
        bool wanted =
            selection_has(before, row) &&
            predicate_matches(predicate, column->physical, vector_cell(column, first + row));
        if (selection_has(after, row) != wanted)
            FAIL("type %d, predicate kind %d: row %zu should be %s", column->physical,
                 predicate->kind, first + row, wanted ? "kept" : "removed");
    }
}
