#include <math.h>

#include "storage/codec/array.h"
#include "storage/codec/fill.h"
#include "storage/encode/encoder.h"
#include "tests/unit/codec/samples.h"

/* A column and its one block. The page has no more padding than promised, for ASan to watch. */
struct encoded {
    struct vector column;
    struct encoder encoder;
    struct bounds bounds;
    uint8_t *page;
    size_t size;
    struct block *block;
};

static struct error *parse(struct encoded *encoded) {
    size_t footprint;
    free(encoded->block);
    encoded->block = NULL;
    return blocks_parse(slice_of(encoded->page, encoded->size), encoded->column.physical,
                        encoded->column.nullable, encoded->column.count, &encoded->block,
                        &footprint);
}

static void encode(struct encoded *encoded) {
    struct buffer page = {0};
    encoded->bounds = encoder_add(&encoded->encoder, &encoded->column, 0);
    encoder_take_page(&encoded->encoder, &page);
    encoded->size = page.size;
    put_zeros(&page, CODEC_PADDING);
    encoded->page = xrealloc(page.data, page.size);
    assert_ok(parse(encoded));
}

static void encoded_release(struct encoded *encoded) {
    vector_release(&encoded->column);
    encoder_release(&encoded->encoder);
    free(encoded->page);
    free(encoded->block);
}

/* Runs check on a block of every type and shape, rounds times over, with each table of kernels. */
static void for_all_blocks(size_t rounds, void (*check)(struct random *, struct encoded *)) {
    static const size_t counts[] = {1, 2, 17, 63, 64, 65, 500, 1023};
    const struct kernels *chosen = kernels;
    for (size_t table = 0; (kernels = kernels_available(table)); table++) {
        for (uint64_t seed = 0; seed < rounds * PHYS_COUNT * SHAPE_COUNT; seed++) {
            struct random random = {seed};
            struct encoded encoded CLEANUP(encoded_release) = {0};
            vector_init(&encoded.column, seed % PHYS_COUNT, random_one_in(&random, 2));
            size_t count = random_one_in(&random, 3)
                               ? counts[random_below(&random, COUNT_OF(counts))]
                               : BLOCK_ROWS;
            sample_column(&random, seed / PHYS_COUNT % SHAPE_COUNT, count, &encoded.column);
            encode(&encoded);
            check(&random, &encoded);
        }
    }
    kernels = chosen;
}

/* The column as a MemRowSet would hold it. */
static struct array array_of(const struct vector *column, struct arena *arena) {
    struct array array = {column->physical, column->values.data, NULL};
    uint8_t *nulls = ARENA_NEW(arena, uint8_t, column->count);
    struct slice *strings = ARENA_NEW(arena, struct slice, column->count);
    for (size_t row = 0; row < column->count; row++) {
        nulls[row] = vector_cell(column, row).state == CELL_NULL;
        strings[row] = cell_value(vector_cell(column, row));
    }
    if (column->nullable) array.nulls = nulls;
    if (column->physical == PHYS_BYTES) array.values = strings;
    return array;
}

static void check_reads(struct random *random, struct encoded *encoded) {
    const struct vector *column = &encoded->column;
    struct arena arena CLEANUP(arena_release) = {0};
    struct buffer scratch CLEANUP(buffer_release) = {0};
    struct array array = array_of(column, &arena);
    for (size_t row = 0; row < column->count; row++)
        if (!cell_equal(block_cell(encoded->block, row, &scratch), vector_cell(column, row)))
            FAIL("type %d, form %d: row %zu differs", column->physical, encoded->block->form, row);

    struct vector wanted, from_block, from_array;
    vector_init(&wanted, column->physical, column->nullable);
    vector_init(&from_block, column->physical, column->nullable);
    vector_init(&from_array, column->physical, column->nullable);
    for (int i = 0; i < 4; i++) {
        struct selection selection;
        struct picks picks;
        sample_selection(random, column->count, &selection);
        selection_to_picks(&selection, &picks);
        assert_int_equal(picks.count, selection_count(&selection));
        for (size_t row = 0; row < column->count; row++)
            if (selection_has(&selection, row)) vector_append(&wanted, vector_cell(column, row));
        block_read(encoded->block, &picks, &from_block);
        array_read(&array, &picks, &from_array);
    }
    assert_vectors_equal(&from_block, &wanted);
    assert_vectors_equal(&from_array, &wanted);
    vector_release(&wanted);
    vector_release(&from_block);
    vector_release(&from_array);
}

static void test_every_value_comes_back_exactly(void **state UNUSED) {
    for_all_blocks(12, check_reads);
}

static void check_filters(struct random *random, struct encoded *encoded) {
    const struct vector *column = &encoded->column;
    struct arena arena CLEANUP(arena_release) = {0};
    struct array array = array_of(column, &arena);
    for (int i = 0; i < 10; i++) {
        struct predicate predicate = sample_predicate(random, column, &arena);
        struct filter filter;
        filter_init(&filter, &predicate, column->physical);
        struct selection before;
        sample_selection(random, column->count, &before);
        struct selection in_block = before, in_array = before;
        block_filter(encoded->block, &filter, &in_block);
        array_filter(&array, column->count, &filter, &in_array);
        assert_filtered(column, 0, &predicate, &before, &in_block);
        assert_memory_equal(&in_array, &in_block, sizeof in_block);

        enum verdict verdict = filter_judge(&filter, &encoded->bounds);
        if (verdict == MATCHES_NONE) assert_true(selection_is_empty(&in_block));
        if (verdict == MATCHES_ALL) assert_memory_equal(&in_block, &before, sizeof before);
    }
}

static void test_filters_and_bounds_agree_with_predicate_matches(void **state UNUSED) {
    for_all_blocks(12, check_filters);
}

static void check_joined_filters(struct random *random, struct encoded *encoded) {
    struct arena arena CLEANUP(arena_release) = {0};
    for (int i = 0; i < 8; i++) {
        struct predicate first = sample_predicate(random, &encoded->column, &arena);
        struct predicate second = sample_predicate(random, &encoded->column, &arena);
        second.column = random_one_in(random, 4);
        struct filter filter;
        filter_init(&filter, &first, encoded->column.physical);
        struct selection all;
        selection_set_range(&all, 0, encoded->column.count);
        struct selection after_first = all, after_both = all;
        block_filter(encoded->block, &filter, &after_first);
        bool are_ranges = first.kind == PREDICATE_RANGE && second.kind == PREDICATE_RANGE;
        assert_int_equal(filter_absorb(&filter, &second), are_ranges && second.column == 0);
        if (!are_ranges || second.column) continue;
        block_filter(encoded->block, &filter, &after_both);
        assert_filtered(&encoded->column, 0, &second, &after_first, &after_both);
    }
}

static void test_two_ranges_of_a_column_make_one_filter(void **state UNUSED) {
    for_all_blocks(2, check_joined_filters);
}

static void check_expansion(bool are_adjacent) {
    struct random random = {5};
    struct symbols symbols = {0};
    for (size_t code = 0; code < SYMBOL_ESCAPE; code++) {
        symbols.words[code] = random_next(&random);
        symbols.sizes[code] = (uint8_t)random_below(&random, SYMBOL_MAX_SIZE + 1);
    }
    enum { STRINGS = 2000 };
    int64_t offsets[STRINGS + 1] = {3};
    for (size_t i = 0; i < STRINGS; i++)
        offsets[i + 1] =
            offsets[i] + (int64_t)random_below(&random, random_one_in(&random, 200) ? 2000 : 40);
    size_t size = (size_t)offsets[STRINGS] + STRING_SLACK;
    uint8_t *codes AUTO_FREE = xmalloc(size);
    for (size_t i = 0; i < size; i++)
        codes[i] = random_one_in(&random, 100) ? SYMBOL_ESCAPE : (uint8_t)random_next(&random);
    struct slice strings[STRINGS];
    for (size_t i = 0; i < STRINGS; i++)
        strings[i] =
            slice_of(codes + (are_adjacent ? (size_t)offsets[i] : random_below(&random, 2000)),
                     (size_t)(offsets[i + 1] - offsets[i]));

    struct buffer together CLEANUP(buffer_release) = {0}, alone CLEANUP(buffer_release) = {0};
    uint32_t ends[STRINGS];
    if (are_adjacent)
        symbols_expand_adjacent(&symbols, codes, offsets, STRINGS, ends, &together);
    else
        symbols_expand_all(&symbols, strings, STRINGS, ends, &together);
    for (size_t i = 0; i < STRINGS; i++) {
        symbols_expand(&symbols, strings[i], &alone);
        assert_int_equal(ends[i], alone.size);
    }
    assert_slice_equal(buffer_slice(&together), buffer_slice(&alone));
}

static void test_any_codes_expand_together_as_they_do_alone(void **state UNUSED) {
    check_expansion(false);
    check_expansion(true);
}

/* A checksum catches damage before the codec sees it. This is about what it does otherwise:
 * whatever it accepts, it must read within the page, and read the same in bulk as one at a time. */
static void check_damage(struct random *random, struct encoded *encoded) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct buffer scratch CLEANUP(buffer_release) = {0};
    struct predicate predicate = sample_predicate(random, &encoded->column, &arena);
    struct filter filter;
    filter_init(&filter, &predicate, encoded->column.physical);
    for (int i = 0; i < 24; i++) {
        size_t reach = random_one_in(random, 2) ? MIN(encoded->size, 24) : encoded->size;
        uint8_t *byte = &encoded->page[random_below(random, reach)], original = *byte;
        *byte = (uint8_t)random_below(random, random_one_in(random, 2) ? 8 : 256);
        struct error *err = parse(encoded);
        if (err) {
            assert_fails(err, ERR_CORRUPT, "malformed");
        } else {
            struct selection selection;
            struct picks picks;
            struct vector out CLEANUP(vector_release);
            vector_init(&out, encoded->column.physical, encoded->column.nullable);
            selection_set_range(&selection, 0, encoded->column.count);
            selection_to_picks(&selection, &picks);
            block_filter(encoded->block, &filter, &selection);
            block_read(encoded->block, &picks, &out);
            for (size_t row = 0; row < out.count; row += 37)
                assert_true(
                    cell_equal(block_cell(encoded->block, row, &scratch), vector_cell(&out, row)));
        }
        *byte = original;
    }
    encoded->size = random_below(random, encoded->size);
    assert_fails(parse(encoded), ERR_CORRUPT, "malformed");
}

static void test_any_bytes_are_refused_or_safe(void **state UNUSED) {
    for_all_blocks(4, check_damage);
}

static void test_shapes_get_the_encoding_that_suits_them(void **state UNUSED) {
    static const struct {
        const char *name;
        enum physical physical;
        enum shape shape;
        enum block_form form;
        enum integer_encoding encoding;
        bool is_compressed;
        double max_bits; /* Per row. */
    } cases[] = {
        {"constant", PHYS_I64, SHAPE_CONSTANT, BLOCK_INTEGERS, INTEGERS_PACKED, false, 0.2},
        {"multiples", PHYS_I64, SHAPE_STEPPED, BLOCK_INTEGERS, INTEGERS_PACKED, false, 12.3},
        {"ascending", PHYS_I64, SHAPE_ASCENDING, BLOCK_INTEGERS, INTEGERS_DELTA, false, 4.1},
        {"runs", PHYS_I32, SHAPE_RUNS, BLOCK_INTEGERS, INTEGERS_RUNS, false, 3.6},
        {"few", PHYS_I64, SHAPE_FEW, BLOCK_INTEGERS, INTEGERS_DICTIONARY, false, 3.7},
        {"plain", PHYS_I64, SHAPE_NOISE, BLOCK_INTEGERS, INTEGERS_PACKED, false, 64.2},
        {"small I128", PHYS_I128, SHAPE_ASCENDING, BLOCK_INTEGERS, INTEGERS_DELTA, false, 4.1},
        {"large I128", PHYS_I128, SHAPE_NOISE, BLOCK_HALVES, INTEGERS_PACKED, false, 128.3},
        {"decimals", PHYS_F64, SHAPE_ASCENDING, BLOCK_DECIMALS, INTEGERS_DELTA, false, 4.1},
        {"any floats", PHYS_F32, SHAPE_NOISE, BLOCK_INTEGERS, INTEGERS_PACKED, false, 32.2},
        {"few strings", PHYS_BYTES, SHAPE_FEW, BLOCK_DICTIONARY, INTEGERS_PACKED, false, 6},
        {"text", PHYS_BYTES, SHAPE_ASCENDING, BLOCK_STRINGS, INTEGERS_PACKED, true, 75},
        {"binary", PHYS_BYTES, SHAPE_NOISE, BLOCK_STRINGS, INTEGERS_PACKED, false, 175},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct encoded encoded CLEANUP(encoded_release) = {0};
        vector_init(&encoded.column, cases[i].physical, false);
        sample_column(&(struct random){1}, cases[i].shape, BLOCK_ROWS, &encoded.column);
        encode(&encoded);
        const struct block *block = encoded.block;
        double bits = 8.0 * (double)encoded.size / BLOCK_ROWS;
        if (block->form != cases[i].form || block->first.encoding != cases[i].encoding ||
            (block->symbols != NULL) != cases[i].is_compressed || bits > cases[i].max_bits)
            FAIL("%s: form %d, encoding %d, %.1f bits", cases[i].name, block->form,
                 block->first.encoding, bits);
    }
}

static void test_a_few_odd_floats_do_not_spoil_the_decimals(void **state UNUSED) {
    static const double odd[] = {NAN, -0.0, INFINITY, M_PI, 1e300};
    for (enum physical physical = PHYS_F32; physical <= PHYS_F64; physical++) {
        struct random random = {7};
        struct encoded encoded CLEANUP(encoded_release) = {0};
        vector_init(&encoded.column, physical, false);
        for (size_t row = 0; row < BLOCK_ROWS; row++) {
            double wide = row % 250 ? (double)random_below(&random, 4096) / 100 : odd[row / 250];
            float narrow = (float)wide;
            const void *value = physical == PHYS_F32 ? (const void *)&narrow : &wide;
            vector_append(&encoded.column, cell_of(slice_of(value, physical_width(physical))));
        }
        encode(&encoded);
        assert_int_equal(encoded.block->form, BLOCK_DECIMALS);
        assert_in_range(encoded.size * 8, 12 * BLOCK_ROWS, 15 * BLOCK_ROWS);
        check_reads(&random, &encoded);
    }
}

static size_t page_size_for(struct encoder *encoder, struct random *random, const char *format) {
    struct vector column CLEANUP(vector_release);
    struct buffer text CLEANUP(buffer_release) = {0}, page CLEANUP(buffer_release) = {0};
    vector_init(&column, PHYS_BYTES, false);
    for (size_t row = 0; row < BLOCK_ROWS; row++) {
        text.size = 0;
        buffer_format(&text, "%s%u", format, (unsigned)random_below(random, 1000000));
        vector_append(&column, cell_of(buffer_slice(&text)));
    }
    encoder_add(encoder, &column, 0);
    encoder_take_page(encoder, &page);
    return page.size;
}

static void test_symbols_are_learned_again_when_the_text_changes(void **state UNUSED) {
    struct random random = {3};
    struct encoder encoder CLEANUP(encoder_release) = {0};
    page_size_for(&encoder, &random, "https://shop.example/catalogue/item?id=");
    size_t unprepared = page_size_for(&encoder, &random, "WARNING: DISK QUOTA PASSED BY USER #");
    size_t retrained = page_size_for(&encoder, &random, "WARNING: DISK QUOTA PASSED BY USER #");
    assert_true(retrained * 3 < unprepared);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_value_comes_back_exactly),
        cmocka_unit_test(test_filters_and_bounds_agree_with_predicate_matches),
        cmocka_unit_test(test_two_ranges_of_a_column_make_one_filter),
        cmocka_unit_test(test_any_codes_expand_together_as_they_do_alone),
        cmocka_unit_test(test_any_bytes_are_refused_or_safe),
        cmocka_unit_test(test_shapes_get_the_encoding_that_suits_them),
        cmocka_unit_test(test_a_few_odd_floats_do_not_spoil_the_decimals),
        cmocka_unit_test(test_symbols_are_learned_again_when_the_text_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
