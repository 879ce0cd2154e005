/* The corners of encoding that random columns seldom reach. codec_test.c has those. */
#include "storage/encode/encoder.h"
#include "storage/encode/kernels.h"
#include "tests/unit/codec/samples.h"

/* A page of one block, and then its bounds. */
static struct buffer encode_from(struct vector *column, size_t first) {
    struct encoder encoder CLEANUP(encoder_release) = {0};
    struct buffer out = {0};
    struct bounds bounds = encoder_add(&encoder, column, first);
    encoder_take_page(&encoder, &out);
    put_sized(&out, bounds.min);
    put_sized(&out, bounds.max);
    return out;
}

static void test_bytes_depend_on_the_rows_alone(void **state UNUSED) {
    const struct kernels *chosen = kernels;
    for (uint64_t seed = 0; seed < (uint64_t)3 * PHYS_COUNT * SHAPE_COUNT; seed++) {
        struct random random = {seed};
        struct vector whole CLEANUP(vector_release), part CLEANUP(vector_release);
        vector_init(&whole, seed % PHYS_COUNT, random_one_in(&random, 2));
        vector_init(&part, whole.physical, whole.nullable);
        size_t first = random_below(&random, 40), count = first + 1 + random_below(&random, 1500);
        sample_column(&random, seed / PHYS_COUNT % SHAPE_COUNT, count, &whole);
        for (size_t row = first; row < MIN(count, first + BLOCK_ROWS); row++)
            vector_append(&part, vector_cell(&whole, row));

        struct buffer wanted CLEANUP(buffer_release) = encode_from(&part, 0);
        for (size_t table = 0; (kernels = kernels_available(table)); table++) {
            struct buffer got CLEANUP(buffer_release) = encode_from(&whole, first);
            assert_slice_equal(buffer_slice(&got), buffer_slice(&wanted));
        }
        kernels = chosen;
    }
}

/* Returns how they were stored. */
static struct integers assert_integers_return(enum physical physical, const int64_t *values,
                                              size_t count) {
    int64_t cells[BLOCK_ROWS], wanted[BLOCK_ROWS];
    kernels->narrow[physical](values, count, cells);
    kernels->widen[physical](cells, count, wanted);
    struct buffer out CLEANUP(buffer_release) = {0};
    struct integer_range range = integers_write(physical, cells, count, &out);
    struct reader in = {.rest.size = out.size};
    put_zeros(&out, CODEC_PADDING);
    in.rest.data = out.data;
    struct integers read;
    integers_read(&in, count, &read);
    assert_true(!in.overrun && in.rest.size == 0);

    int64_t min = INT64_MAX, max = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(integers_get(&read, i), wanted[i]);
        min = MIN(min, wanted[i]);
        max = MAX(max, wanted[i]);
    }
    assert_true(range.min == min && range.max == max);
    return read;
}

static void test_integers_at_the_edges_of_a_window_or_type(void **state UNUSED) {
    static const int64_t firsts[] = {0,         1 << 30,   -(1 << 30), INT32_MIN,
                                     INT32_MAX, INT64_MIN, INT64_MAX};
    static const uint64_t distances[] = {0, 1ULL << 30, 1ULL << 31, 1ULL << 32, 1ULL << 63};
    for (enum physical physical = PHYS_I8; physical <= PHYS_I64; physical++)
        for (size_t f = 0; f < COUNT_OF(firsts); f++)
            for (size_t d = 0; d < COUNT_OF(distances); d++)
                for (uint64_t nudges = 0; nudges < 9; nudges++) {
                    uint64_t first = (uint64_t)firsts[f];
                    int64_t values[] = {firsts[f], (int64_t)(first + distances[d] + nudges % 3 - 1),
                                        (int64_t)(first - distances[d] + nudges / 3 - 1)};
                    assert_integers_return(physical, values, 2);
                    assert_integers_return(physical, values, 3);
                }
}

static void test_a_step_holds_for_every_value_not_only_the_first(void **state UNUSED) {
    static const uint64_t units[] = {1, 7, 100, 1ULL << 33};
    for (size_t u = 0; u < COUNT_OF(units); u++) {
        struct random random = {u};
        int64_t values[BLOCK_ROWS];
        for (size_t i = 0; i < BLOCK_ROWS; i++)
            values[i] = (int64_t)(units[u] * 60 * random_below(&random, 5000));
        values[0] = 0;
        values[500] = (int64_t)units[u] * 30;
        values[BLOCK_ROWS - 1] = (int64_t)units[u] * 20;
        struct integers read = assert_integers_return(PHYS_I64, values, BLOCK_ROWS);
        assert_int_equal(read.rows.step, units[u] * 10);
    }
}

static void test_every_width_packs_at_any_count(void **state UNUSED) {
    struct random random = {1};
    for (unsigned width = 1; width <= 64; width++) {
        for (size_t count = 1; count <= BLOCK_ROWS; count += count < 70 ? 1 : 477) {
            int64_t values[BLOCK_ROWS];
            for (size_t i = 0; i < count; i++)
                values[i] = (int64_t)(random_next(&random) >> (64 - width));
            assert_integers_return(PHYS_I64, values, count);
        }
    }
}

/* Text that is mostly of a few letters, in strings that end anywhere in a stretch or a lane, and
 * often where one does. */
static void sample_text(struct random *random, struct vector *out) {
    static const size_t sizes[] = {0, 1, 3, 9, 40, 1024, 4096, 9000};
    size_t longest = sizes[random_below(random, COUNT_OF(sizes))];
    size_t count = 1 + random_below(random, MIN(30000 / (longest + 1), (size_t)BLOCK_ROWS));
    struct buffer text CLEANUP(buffer_release) = {0};
    for (size_t row = 0; row < count; row++) {
        size_t size = random_one_in(random, 2) ? longest : random_below(random, longest + 1);
        if (random_one_in(random, 5)) size = 0;
        for (text.size = 0; text.size < size;)
            put_u8(&text, (uint8_t)random_below(random, random_one_in(random, 30) ? 256 : 3));
        vector_append(out, cell_of(buffer_slice(&text)));
    }
}

static void test_each_compressed_string_expands_alone(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 150; seed++) {
        struct random random = {seed};
        struct vector column CLEANUP(vector_release);
        vector_init(&column, PHYS_BYTES, false);
        sample_text(&random, &column);
        put_zeros(&column.bytes, STRINGS_PADDING);
        struct strings strings = {column.bytes.data, (uint32_t *)column.values.data, column.count};
        struct compressor *compressor AUTO_FREE = compressor_train(strings);

        struct buffer page CLEANUP(buffer_release) = {0}, text CLEANUP(buffer_release) = {0};
        uint32_t offsets[1 + BLOCK_ROWS] = {0};
        compressor_write_table(compressor, &page);
        size_t table_size = page.size;
        compressor_run(compressor, strings, offsets + 1, &page);
        assert_int_equal(offsets[strings.count], page.size - table_size);
        put_zeros(&page, CODEC_PADDING);

        struct symbols symbols;
        symbols_read(&(struct reader){.rest = slice_of(page.data, table_size)}, &symbols);
        struct strings codes = {page.data + table_size, offsets, strings.count};
        for (size_t row = 0; row < strings.count; row++, text.size = 0) {
            symbols_expand(&symbols, string_at(codes, row), &text);
            assert_slice_equal(buffer_slice(&text), string_at(strings, row));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bytes_depend_on_the_rows_alone),
        cmocka_unit_test(test_integers_at_the_edges_of_a_window_or_type),
        cmocka_unit_test(test_a_step_holds_for_every_value_not_only_the_first),
        cmocka_unit_test(test_every_width_packs_at_any_count),
        cmocka_unit_test(test_each_compressed_string_expands_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
