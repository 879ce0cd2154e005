/* Keys, partitions and pruning. The byte strings are those of Kudu's Java client. */
#include <math.h>

#include "base/random.h"
#include "tests/unit/model/fixture.h"

#define KEY_COLUMNS(...)                                                                           \
    { (uint32_t[]){__VA_ARGS__}, COUNT_OF(((uint32_t[]){__VA_ARGS__})) }

static void test_keys_are_encoded_as_kudu_encodes_them(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct schema *schema OWNED = make_schema(4, COLUMNS(COLUMN("a", INT8), COLUMN("b", STRING),
                                                         COLUMN("c", INT64), COLUMN("d", BINARY)));
    struct cell *row = ROW(I8(-1), TEXT("a\0b"), I64(1), TEXT("\0\xff")), back[4];
    struct buffer key CLEANUP(buffer_release) = {0};
    key_encode(schema, row, &key);
    assert_hex(buffer_slice(&key), "7f 610001620000 8000000000000001 00ff");
    struct key_columns all = KEY_COLUMNS(0, 1, 2, 3);
    assert_ok(key_decode_columns(schema, all, buffer_slice(&key), &arena, back));
    for (size_t i = 0; i < 4; i++) assert_true(cell_equal(row[i], back[i]));
    assert_fails(key_decode_columns(schema, all, slice_of(key.data, 9), &arena, back), ERR_INVALID,
                 "not fit");

    key.size = 0;
    key_append(&key, PHYS_I128, slice_of(&(__int128){-150}, 16), false);
    assert_hex(buffer_slice(&key), "7fffffffffffffffffffffffffffff6a");
}

static void test_rows_hash_as_in_kudu(void **state UNUSED) {
    const struct {
        struct cell value;
        uint32_t seed;
        uint64_t hash;
    } cases[] = {
        {TEXT(""), 0, 0},
        {TEXT("abc"), 0, 0x9cc9c33498a95efb},
        {TEXT("\xff\x80\xfe"), 0, 0x41786ac985adb547},
        {TEXT("\x80\0\0\1"), 42, 0xa9bd24cf8a6022c3},
        {TEXT("\x80\0\0\1"), 0xffffffff, 0xae5adf7a68b4d534},
        {TEXT("hello world"), 0, 0xd3ba2368a832afce},
    };
    struct schema *schema OWNED = make_schema(1, COLUMNS(COLUMN("k", BINARY)));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct hash_dimension hash = {KEY_COLUMNS(0), 4294967291, cases[i].seed};
        struct buffer key CLEANUP(buffer_release) = {0};
        partition_key_encode(&(struct partitioning){&hash, .hash_count = 1}, schema,
                             &cases[i].value, &key);
        assert_int_equal(__builtin_bswap32(load_u32(key.data)), cases[i].hash % hash.buckets);
    }
}

struct bound {
    enum op_type type;
    struct cell a, b;
};

/* Plans ranges on (a, b), and describes them as "lower..upper " each, in hex. */
static struct error *plan(const struct bound *bounds, struct buffer *text) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct schema *schema OWNED = make_schema(2, COLUMNS(COLUMN("a", INT8), COLUMN("b", INT8)));
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    for (; bounds->type; bounds++)
        row_writer_add(&writer, schema, bounds->type, ROW(bounds->a, bounds->b));
    struct partition *partitions;
    size_t count;
    TRY(partitions_plan(&(struct partitioning){.range = KEY_COLUMNS(0, 1)}, schema,
                        row_writer_ops(&writer), &arena, &partitions, &count));
    for (size_t i = 0; i < 2 * count; i++) {
        struct slice key = i % 2 ? partitions[i / 2].range.upper : partitions[i / 2].range.lower;
        for (size_t at = 0; at < key.size; at++) buffer_format(text, "%02x", key.data[at]);
        buffer_format(text, i % 2 ? " " : "..");
    }
    return NULL;
}

static void test_bounds_and_splits_become_ranges(void **state UNUSED) {
    const enum op_type from = OP_LOWER_BOUND, to = OP_UPPER_BOUND, split = OP_SPLIT_ROW;
    const enum op_type after = OP_EXCLUSIVE_LOWER_BOUND, through = OP_INCLUSIVE_UPPER_BOUND;
    const struct cell none = UNSET, one = I8(1), two = I8(2), top = I8(127);
    const struct {
        struct bound bounds[5];
        const char *ranges, *error;
    } cases[] = {
        {{{0}}, ".. ", NULL},
        {{{split, two, one}, {split, one, none}}, "..8100 8100..8281 8281.. ", NULL},
        {{{after, one, top}, {through, top, top}}, "8200.. ", NULL},
        {{{from, two, none}, {to, none, none}, {from, none, none}, {through, one, one}},
         "..8182 8200.. ",
         NULL},
        {{{after, top, top}, {to, none, none}}, NULL, "highest possible"},
        {{{from, one, one}, {to, one, one}}, NULL, "must be below"},
        {{{from, none, none}, {to, two, two}, {from, one, one}, {to, none, none}}, NULL, "overlap"},
        {{{from, one, one}, {to, two, one}, {split, two, two}}, NULL, "not inside"},
        {{{split, one, one}, {split, one, one}}, NULL, "repeated"},
        {{{to, one, one}}, NULL, "in pairs"},
        {{{from, one, one}}, NULL, "no upper bound"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer text CLEANUP(buffer_release) = {0};
        if (cases[i].error) {
            assert_fails(plan(cases[i].bounds, &text), ERR_INVALID, cases[i].error);
        } else {
            assert_ok(plan(cases[i].bounds, &text));
            assert_string_equal((char *)text.data, cases[i].ranges);
        }
    }
}

static void test_bounds_stay_within_dates_and_precisions(void **state UNUSED) {
    struct schema *schema OWNED =
        make_schema(3, COLUMNS(COLUMN("a", INT8), COLUMN("day", DATE),
                               COLUMN("price", DECIMAL32, .precision = 2)));
    const struct key_columns columns = KEY_COLUMNS(0, 1, 2);
    const struct {
        struct cell a, day, price;
        const char *upper;
    } cases[] = {
        {I8(1), I32(0), I32(98), "81 80000000 80000063"},
        {I8(1), I32(0), I32(99), "81 80000001 00000000"},
        {I8(1), I32(DATE_LAST_DAY), I32(99), "82 7ff506c6 00000000"},
        {I8(1), UNSET, UNSET, "81 7ff506c6 7fffff9e"},
        {I8(127), I32(DATE_LAST_DAY), I32(99), ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena CLEANUP(arena_release) = {0};
        struct row_writer bounds CLEANUP(row_writer_release) = {0};
        struct key_range range;
        row_writer_add(&bounds, schema, OP_LOWER_BOUND, ROW(UNSET, UNSET, UNSET));
        row_writer_add(&bounds, schema, OP_INCLUSIVE_UPPER_BOUND,
                       ROW(cases[i].a, cases[i].day, cases[i].price));
        assert_ok(
            range_from_bounds(columns, schema, schema, row_writer_ops(&bounds), &arena, &range));
        assert_hex(range.upper, cases[i].upper);
    }
}

static void test_an_unbounded_span_ends_without_a_carry(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct partition partition = {(uint32_t[]){0, 1}, .bucket_count = 2}, back;
    struct key_range span = partition_span(&partition, &arena);
    assert_hex(span.lower, "00000000 00000001");
    assert_hex(span.upper, "00000000 00000002");
    assert_ok(partition_from_span(span, 2, &arena, &back));
    assert_true(back.buckets[1] == 1 && back.range.upper.size == 0);
}

static void test_floats_compare_as_numbers(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct schema *schema OWNED = make_schema(0, COLUMNS(COLUMN("x", DOUBLE)));
    const double values[] = {NAN, -0.0, 0.0, 1.0, INFINITY};
    const struct {
        enum comparison comparison;
        double value;
        const char *matches;
    } cases[] = {
        {COMPARE_EQ, 1.0, "...x."},      {COMPARE_EQ, 0.0, ".xx.."},
        {COMPARE_GE, 1.0, "...xx"},      {COMPARE_GT, -0.0, "...xx"},
        {COMPARE_LE, INFINITY, ".xxxx"}, {COMPARE_GT, INFINITY, "....."},
        {COMPARE_LE, NAN, "....."},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct predicate predicate;
        assert_ok(predicate_compare(schema, 0, cases[i].comparison, cell_value(F64(cases[i].value)),
                                    &arena, &predicate));
        char got[6] = "";
        for (size_t k = 0; k < 5; k++)
            got[k] = predicate_matches(&predicate, PHYS_F64, F64(values[k])) ? 'x' : '.';
        assert_string_equal(got, cases[i].matches);
    }
}

/* Values at the edges of the key encoding: columns 0 and 2 are INT8, 1 and 3 BINARY. */
enum { EDGES = 5 };

static struct cell edge_value(size_t column, size_t n) {
    static const int8_t numbers[EDGES] = {-128, -1, 0, 126, 127};
    const struct cell texts[EDGES] = {TEXT(""), TEXT("\0"), TEXT("\0\1"), TEXT("a"), TEXT("\xff")};
    return column % 2 ? texts[n] : cell_of(slice_of(&numbers[n], 1));
}

static void test_pruning_never_loses_a_matching_row(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct schema *schema OWNED = make_schema(
        4, COLUMNS(COLUMN("a", INT8), COLUMN("b", BINARY), COLUMN("c", INT8), COLUMN("d", BINARY)));
    struct hash_dimension hash = {KEY_COLUMNS(0, 3), 3, 0};
    struct partitioning partitioning = {&hash, 1, .range = KEY_COLUMNS(2, 1)};
    struct row_writer splits CLEANUP(row_writer_release) = {0};
    for (size_t n = 1; n < EDGES; n++)
        row_writer_add(&splits, schema, OP_SPLIT_ROW,
                       ROW(UNSET, edge_value(1, n), edge_value(2, n), UNSET));
    struct partition *partitions;
    size_t partition_count, pruned_keys = 0, pruned_tablets = 0;
    assert_ok(partitions_plan(&partitioning, schema, row_writer_ops(&splits), &arena, &partitions,
                              &partition_count));

    struct random random = {5};
    struct buffer key CLEANUP(buffer_release) = {0}, place CLEANUP(buffer_release) = {0};
    for (int round = 0; round < 500; round++) {
        struct predicate predicates[4];
        size_t count = 1 + random_below(&random, 4);
        for (size_t i = 0; i < count; i++) {
            size_t column = random_below(&random, 4);
            enum comparison comparison =
                random_one_in(&random, 2) ? COMPARE_EQ : random_below(&random, 5);
            assert_ok(
                predicate_compare(schema, column, comparison,
                                  cell_value(edge_value(column, random_below(&random, EDGES))),
                                  &arena, &predicates[i]));
        }
        struct key_range keys = predicates_key_range(schema, predicates, count, &arena);
        bool kept[3 * EDGES];
        for (size_t p = 0; p < partition_count; p++)
            kept[p] = partition_may_match(&partitioning, schema, &partitions[p], predicates, count);

        for (size_t n = 0; n < EDGES * EDGES * EDGES * EDGES; n++) {
            struct cell row[4];
            for (size_t i = 0, rest = n; i < 4; i++, rest /= EDGES)
                row[i] = edge_value(i, rest % EDGES);
            bool matches = true;
            for (size_t i = 0; i < count; i++)
                matches &= predicate_matches(&predicates[i],
                                             schema->columns[predicates[i].column].physical,
                                             row[predicates[i].column]);
            key.size = place.size = 0;
            key_encode(schema, row, &key);
            partition_key_encode(&partitioning, schema, row, &place);
            size_t homes = 0, open_homes = 0;
            for (size_t p = 0; p < partition_count; p++) {
                bool home = partition_contains(&partitions[p], buffer_slice(&place));
                homes += home;
                open_homes += home && kept[p];
            }
            bool in_range = key_range_contains(keys, buffer_slice(&key));
            if (homes != 1 || (matches && !(in_range && open_homes)))
                FAIL("round %d, row %zu", round, n);
            pruned_keys += !in_range;
            pruned_tablets += !open_homes;
        }
    }
    assert_true(pruned_keys > 50000 && pruned_tablets > 50000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_keys_are_encoded_as_kudu_encodes_them),
        cmocka_unit_test(test_rows_hash_as_in_kudu),
        cmocka_unit_test(test_bounds_and_splits_become_ranges),
        cmocka_unit_test(test_bounds_stay_within_dates_and_precisions),
        cmocka_unit_test(test_an_unbounded_span_ends_without_a_carry),
        cmocka_unit_test(test_floats_compare_as_numbers),
        cmocka_unit_test(test_pruning_never_loses_a_matching_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
