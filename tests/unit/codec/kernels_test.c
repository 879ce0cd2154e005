/* The kernels on packed codes take a path that depends on the width. So each table is compared with
 * packed_code, which is the definition, at every width. */
#include "storage/codec/kernels.h"
#include "tests/unit/codec/samples.h"

typedef void check_fn(struct random *random, const struct packed *packed, size_t count);

/* Random bytes are valid codes. They have no more padding than promised, for ASan to watch. */
static void for_all_widths(check_fn *check) {
    static const size_t counts[] = {1, 9, 33, 64, 1000, BLOCK_ROWS};
    const struct kernels *chosen = kernels;
    for (size_t table = 0; (kernels = kernels_available(table)); table++) {
        for (unsigned width = 0; width <= 64; width += width == 56 ? 8 : 1) {
            struct random random = {width};
            for (size_t i = 0; i < COUNT_OF(counts); i++) {
                size_t size = bitmap_size(counts[i] * width) + CODEC_PADDING;
                uint8_t *codes AUTO_FREE = xmalloc(size);
                for (size_t at = 0; at < size; at++) codes[at] = (uint8_t)random_next(&random);
                check(&random, &(struct packed){codes, 0, 1, width}, counts[i]);
            }
        }
    }
    kernels = chosen;
}

/* An end of the range of codes, or a code that occurs, or its neighbour. */
static uint64_t sample_bound(struct random *random, const struct packed *packed, size_t count) {
    uint64_t highest = packed_highest_code(packed);
    if (random_one_in(random, 4)) return random_one_in(random, 2) ? 0 : highest;
    uint64_t code = packed_code(packed, random_below(random, count));
    return (code + random_below(random, 3) - 1) & highest;
}

static void check_ranges(struct random *random, const struct packed *packed, size_t count) {
    for (int round = 0; round < 12; round++) {
        uint64_t a = sample_bound(random, packed, count), b = sample_bound(random, packed, count);
        uint64_t first = MIN(a, b), last = MAX(a, b);
        struct selection got;
        sample_selection(random, count, &got);
        struct selection wanted = got;
        for (size_t row = 0; row < count; row++)
            if (packed_code(packed, row) < first || packed_code(packed, row) > last)
                selection_remove(&wanted, row);
        packed_keep_codes(packed, count, first, last, &got);
        if (memcmp(&got, &wanted, sizeof got) != 0)
            FAIL("%s: width %u, %zu codes", kernels->name, packed->width, count);
    }
}

static void test_ranges_of_codes_at_every_width(void **state UNUSED) {
    for_all_widths(check_ranges);
}

/* Ascending, as a scan has them; or with repeats and in disorder, as a dictionary's entries. */
static void sample_picks(struct random *random, size_t count, struct picks *out) {
    struct selection selection;
    sample_selection(random, count, &selection);
    for (size_t gaps = random_below(random, 2) * count / 60; gaps; gaps--)
        selection_remove(&selection, random_below(random, count));
    selection_to_picks(&selection, out);
    for (size_t swaps = random_below(random, 2) * out->count / 20; swaps; swaps--)
        out->rows[random_below(random, out->count)] = (uint16_t)random_below(random, count);
}

static void check_picks(struct random *random, const struct packed *codes, size_t count) {
    for (int round = 0; round < 12 && codes->width <= 32; round++) {
        struct packed packed = *codes;
        packed.base = random_next(random);
        packed.step = random_next(random) >> (32 + random_below(random, 32));
        struct picks picks;
        sample_picks(random, count, &picks);
        enum physical physical = (enum physical)(round % (PHYS_I64 + 1));
        size_t size = physical_width(physical);
        uint8_t *values AUTO_FREE = xmalloc(picks.count * size);
        kernels->pick_packed[physical](&packed, count, &picks, values);
        for (size_t i = 0; i < picks.count; i++)
            if (memcmp(values + i * size, &(int64_t){packed_get(&packed, picks.rows[i])}, size) !=
                0)
                FAIL("%s: width %u, pick %zu of %zu", kernels->name, packed.width, i, picks.count);
    }
}

static void test_picked_values_at_every_width(void **state UNUSED) {
    for_all_widths(check_picks);
}

static void test_bytes_are_looked_up_in_tables_of_any_size(void **state UNUSED) {
    struct random random = {1};
    for (size_t table = 0; kernels_available(table); table++) {
        for (size_t size = 1; size <= 20; size++) {
            uint8_t entries[CODEC_PADDING], got[100];
            uint32_t codes[COUNT_OF(got)];
            for (size_t i = 0; i < sizeof entries; i++) entries[i] = (uint8_t)random_next(&random);
            for (size_t i = 0; i < COUNT_OF(got); i++)
                codes[i] = (uint32_t)random_below(&random, size);
            kernels_available(table)->look_up_bytes(codes, COUNT_OF(got), entries, size, got);
            for (size_t i = 0; i < COUNT_OF(got); i++) assert_int_equal(got[i], entries[codes[i]]);
        }
    }
}

static void check_strings(const struct kernels *table, size_t longest) {
    struct random random = {longest};
    uint32_t offsets[20 + 1] = {0}, numbers[43], ends[COUNT_OF(numbers)];
    size_t count = COUNT_OF(offsets) - 1, widest = random_below(&random, count);
    for (size_t i = 0; i < count; i++)
        offsets[i + 1] =
            offsets[i] + (uint32_t)(i == widest ? longest : random_below(&random, longest + 1));
    size_t size = offsets[count] + SHORT_STRING_SIZE;
    uint8_t *bytes AUTO_FREE = xmalloc(size);
    for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)random_next(&random);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) numbers[i] = (uint32_t)(i * 7 % count);
    assert_int_equal(table->longest_string(offsets, count), longest);

    struct buffer got CLEANUP(buffer_release) = {0}, wanted CLEANUP(buffer_release) = {0};
    put_zeros(&got, 3);
    put_zeros(&wanted, 3);
    table->look_up_strings(numbers, COUNT_OF(numbers),
                           &(struct short_strings){bytes, offsets, longest}, ends, &got);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        const uint32_t *entry = &offsets[numbers[i]];
        put_bytes(&wanted, slice_of(bytes + entry[0], entry[1] - entry[0]));
        assert_int_equal(ends[i], wanted.size);
    }
    assert_slice_equal(buffer_slice(&got), buffer_slice(&wanted));
}

static void test_short_strings_of_every_size_are_looked_up(void **state UNUSED) {
    for (size_t table = 0; kernels_available(table); table++)
        for (size_t longest = 0; longest <= SHORT_STRING_SIZE; longest++)
            check_strings(kernels_available(table), longest);
}

static void test_values_are_repeated_until_the_next_start(void **state UNUSED) {
    struct random random = {1};
    int64_t values[1 + 64 + 3], got[64];
    for (size_t i = 0; i < COUNT_OF(values); i++) values[i] = (int64_t)random_next(&random);
    for (size_t table = 0; kernels_available(table); table++) {
        for (int round = -1; round < 50; round++) {
            uint64_t starts = round <= 0 ? (uint64_t)round : random_next(&random);
            kernels_available(table)->repeat(starts, values, got);
            for (size_t row = 0, run = 0; row < 64; row++) {
                run += starts >> row & 1;
                assert_int_equal(got[row], values[run]);
            }
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ranges_of_codes_at_every_width),
        cmocka_unit_test(test_picked_values_at_every_width),
        cmocka_unit_test(test_bytes_are_looked_up_in_tables_of_any_size),
        cmocka_unit_test(test_short_strings_of_every_size_are_looked_up),
        cmocka_unit_test(test_values_are_repeated_until_the_next_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
