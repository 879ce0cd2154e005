#include "tests/unit/parquet/sample.h"

#include <math.h>

static const struct column columns[SAMPLE_FIELDS] = {
    {.name = "int64", .type = TYPE_INT64, .id = 2147483544},
    {.name = "string", .type = TYPE_STRING, .id = 2147483545},
    {.name = "double", .type = TYPE_DOUBLE, .id = 0},
    {.name = "bool", .type = TYPE_BOOL, .id = 1},
    {.name = "int8", .type = TYPE_INT8, .id = 2},
    {.name = "int16", .type = TYPE_INT16, .id = 3},
    {.name = "int32", .type = TYPE_INT32, .id = 4},
    {.name = "float", .type = TYPE_FLOAT, .id = 5},
    {.name = "varchar", .type = TYPE_VARCHAR, .length = 1000, .id = 6},
    {.name = "binary", .type = TYPE_BINARY, .id = 7},
    {.name = "date", .type = TYPE_DATE, .id = 8},
    {.name = "timestamp", .type = TYPE_TIMESTAMP, .id = 9},
    {.name = "decimal2", .type = TYPE_DECIMAL32, .precision = 2, .scale = 2, .id = 10},
    {.name = "decimal9", .type = TYPE_DECIMAL32, .precision = 9, .scale = 0, .id = 11},
    {.name = "decimal12", .type = TYPE_DECIMAL64, .precision = 12, .scale = 2, .id = 12},
    {.name = "decimal18", .type = TYPE_DECIMAL64, .precision = 18, .scale = 9, .id = 13},
    {.name = "decimal19", .type = TYPE_DECIMAL128, .precision = 19, .scale = 1, .id = 14},
    {.name = "decimal38", .type = TYPE_DECIMAL128, .precision = 38, .scale = 10, .id = 15},
};

enum shape { CONSTANT, FEW, MANY, RUNS, RISING, NARROW, ANY, SHAPE_COUNT };

/* Of a type whose range is symmetric but for its lowest value. */
static __int128 highest_of(const struct column *column) {
    if (type_is_decimal(column->type)) return decimal_highest(column->precision);
    if (column->type == TYPE_DATE) return -DATE_FIRST_DAY;
    if (column->type == TYPE_TIMESTAMP) return INT64_MAX / 2;
    return ((__int128)1 << (8 * physical_width(type_physical(column->type)) - 1)) - 1;
}

static __int128 any_integer(const struct column *column, struct random *random) {
    __int128 highest = highest_of(column), wide = (__int128)(random_next(random) >> 1) << 64;
    if (column->type <= TYPE_INT64 && random_one_in(random, 16)) return -highest - 1;
    __int128 size = random_one_in(random, 8) ? highest : (wide + random_next(random)) % highest;
    return random_one_in(random, 2) ? size : -size;
}

static double any_real(struct random *random) {
    static const double odd[] = {NAN, -NAN, 0.0, -0.0, INFINITY, -INFINITY, 1e-40};
    if (random_one_in(random, 4)) return odd[random_below(random, COUNT_OF(odd))];
    return (double)(int32_t)random_next(random) / 7;
}

/* Characters of every length, with the highest and lowest last bytes. */
static void put_any_string(struct buffer *out, bool is_text, struct random *random) {
    static const char *const characters[] = {"a", "z",      "\x7f", "é",
                                             "ÿ", "\ud7ff", "€",    "\U0010ffff"};
    size_t length = random_below(random, random_one_in(random, 4) ? 100 : 10);
    size_t kinds = 1 + random_below(random, COUNT_OF(characters));
    for (size_t i = 0; i < length; i++) {
        size_t kind = random_below(random, kinds);
        if (is_text)
            put_bytes(out, slice_of_text(characters[COUNT_OF(characters) - 1 - kind]));
        else
            put_u8(out, (uint8_t)(kind < 2 ? 0xff + kind : random_next(random)));
    }
}

/* The same number always gives the same value. If is_wild is not set, they rise with it. */
static void put_value(struct buffer *out, const struct column *column, uint64_t number,
                      bool is_wild) {
    struct random random = {number};
    enum physical physical = type_physical(column->type);
    if (physical == PHYS_BYTES && is_wild) {
        put_any_string(out, column->type != TYPE_BINARY, &random);
    } else if (physical == PHYS_BYTES) {
        buffer_format(out, "a/prefix/that/is/shared/%u", (unsigned)number);
    } else if (physical == PHYS_F32 || physical == PHYS_F64) {
        double real = is_wild ? any_real(&random) : (double)number / 4;
        put_bytes(out, physical == PHYS_F64 ? slice_of(&real, sizeof real)
                                            : slice_of(&(float){(float)real}, sizeof(float)));
    } else if (column->type == TYPE_BOOL) {
        put_u8(out, number % 2);
    } else {
        __int128 integer = is_wild ? any_integer(column, &random) : number % highest_of(column);
        put_bytes(out, slice_of(&integer, physical_width(physical)));
    }
}

static void append_stretch(struct vector *vector, const struct column *column,
                           struct random *random, size_t rows) {
    static const unsigned null_percents[] = {0, 0, 2, 50, 98, 100};
    unsigned nulls = null_percents[random_below(random, COUNT_OF(null_percents))];
    enum shape shape = random_below(random, SHAPE_COUNT);
    uint64_t base = random_below(random, 1000), run = 1 + random_below(random, 200);
    uint64_t narrow = (uint64_t)1 << random_below(random, 57);
    struct buffer value CLEANUP(buffer_release) = {0};
    for (size_t row = 0; row < rows; row++) {
        uint64_t draw = random_next(random);
        const uint64_t numbers[] = {
            [CONSTANT] = 0,     [FEW] = draw % 5,         [MANY] = draw % (1 + rows / 8),
            [RUNS] = row / run, [NARROW] = draw % narrow, [RISING] = 3 * row + draw % 3,
            [ANY] = draw};
        value.size = 0;
        put_value(&value, column, base + numbers[shape], shape != RISING && shape != NARROW);
        bool is_null = column->nullable && random_below(random, 100) < nulls;
        vector_append(vector, is_null ? cell_null() : cell_of(buffer_slice(&value)));
    }
}

void sample_init(struct sample *sample, struct random *random, size_t rows) {
    for (size_t i = 0; i < SAMPLE_FIELDS; i++) {
        sample->fields[i] = parquet_field_of(&columns[i]);
        sample->fields[i].column.nullable = random_one_in(random, 2);
    }
    parquet_batch_init(&sample->rows, sample->fields, SAMPLE_FIELDS);
    sample->rows.row_count = rows;
    for (size_t i = 0; i < SAMPLE_FIELDS; i++) {
        struct vector *vector = &sample->rows.columns[i];
        while (vector->count < rows) {
            size_t left = rows - vector->count;
            append_stretch(vector, &sample->fields[i].column, random,
                           random_one_in(random, 3) ? left : 1 + random_below(random, left));
        }
    }
}

void sample_release(struct sample *sample) {
    batch_release(&sample->rows);
}

static bool is_constant(const struct vector *vector, size_t first, size_t count) {
    for (size_t row = first + 1; row < first + count; row++)
        if (!cell_equal(vector_cell(vector, row), vector_cell(vector, first))) return false;
    return true;
}

struct error *sample_feed(const struct sample *sample, struct random *random,
                          struct parquet_writer *writer) {
    struct batch cells CLEANUP(batch_release);
    parquet_batch_init(&cells, sample->fields, SAMPLE_FIELDS);
    struct vector vectors[SAMPLE_FIELDS];
    struct batch view = {vectors, SAMPLE_FIELDS, sample->rows.row_count};
    for (size_t first = 0, count; first < view.row_count; first += count) {
        size_t most = (size_t)2 << random_below(random, 13);
        count = random_below(random, MIN(most, view.row_count - first + 1));
        batch_clear(&cells);
        for (size_t i = 0; i < SAMPLE_FIELDS; i++) {
            vectors[i] = sample->rows.columns[i];
            if (random_one_in(random, 2) || !is_constant(&vectors[i], first, count)) continue;
            vector_append(&cells.columns[i], vector_cell(&vectors[i], first));
            vectors[i] = cells.columns[i];
        }
        TRY(parquet_write(writer, &view, first, count));
    }
    return NULL;
}

struct buffer sample_file(const struct sample *sample, struct random *random, size_t field_count,
                          const struct parquet_options *options) {
    struct buffer file = {0};
    struct parquet_writer *writer =
        parquet_writer_new(sample->fields, field_count, options, parquet_sink_of_buffer(&file));
    struct parquet_summary summary;
    CHECK(!sample_feed(sample, random, writer) && !parquet_finish(writer, &summary));
    parquet_writer_free(writer);
    return file;
}
