/* scan_test.c: ordered scans, key ranges, parts, changes, Bloom filters, and copying batches. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/client/fixture.h"

static puku_table *create_small(puku_client *client, puku_spec *spec, const char *name) {
    puku_spec_set_name(spec, name);
    puku_spec_set_replicas(spec, 1);
    return create_and_open(client, spec, name);
}

static puku_table *filled(puku_client *client, const char *name, uint32_t buckets, int64_t rows) {
    puku_table *table = create_small(client, pairs_spec(name, buckets), name);
    upsert_range(table, 0, rows, 1);
    return table;
}

static puku_instant now(puku_table *table) {
    puku_instant instant;
    assert_ok(puku_table_now(table, &instant));
    return instant;
}

struct open_scan {
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;
    struct ArrowArray batch;
};

static struct open_scan scan_begin(const puku_scanner *scanner) {
    struct open_scan scan = {0};
    assert_ok(puku_scanner_stream(scanner, &scan.stream));
    assert_int_equal(scan.stream.get_schema(&scan.stream, &scan.schema), 0);
    return scan;
}

static bool scan_next(struct open_scan *scan) {
    if (scan->batch.release) scan->batch.release(&scan->batch);
    if (scan->stream.get_next(&scan->stream, &scan->batch))
        fail_msg("%s", puku_error_message(puku_stream_error(&scan->stream)));
    return scan->batch.release != NULL;
}

static void scan_end(struct open_scan *scan) {
    if (scan->batch.release) scan->batch.release(&scan->batch);
    scan->schema.release(&scan->schema);
    scan->stream.release(&scan->stream);
}

static puku_value cell(const struct open_scan *scan, size_t column, int64_t row) {
    return puku_batch_value(&scan->schema, &scan->batch, column, (size_t)row);
}

static void expect_next(void *next, int64_t k, int64_t v UNUSED) {
    assert_int_equal(k, (*(int64_t *)next)++);
}

static void test_a_whole_table_comes_in_order(void **state) {
    puku_table *table = create_small(*state, pairs_spec("", 5), "merged");
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_row *row = puku_row_new(table);
    for (int64_t k = 2999; k >= -1000; k--) apply_pair(session, row, PUKU_INSERT, k, k + 1000);
    assert_ok(puku_session_close(session));
    puku_row_free(row);

    puku_scanner *scanner = puku_scanner_new(table);
    puku_scanner_set_order(scanner, PUKU_ORDERED);
    puku_scanner_set_batch_bytes(scanner, 1000);
    assert_int_equal(scan_pairs(scanner, expect_next, &(int64_t){-1000}), 4000);
    puku_scanner_select(scanner, NAMES("v"));
    puku_scanner_set_key_range(scanner, VALUES(puku_int(9)), NO_BOUND, PUKU_LOWER_EXCLUSIVE);
    puku_scanner_set_limit(scanner, 777);
    assert_int_equal(scan_pairs(scanner, expect_next, &(int64_t){1010}), 777);
    assert_int_equal(count_rows(scanner), 777);
    puku_scanner_free(scanner);
    puku_table_close(table);
}

/* Key (a, b, c) of INT8, with a range on (a, b) that is split at (0, 0). */
static puku_table *cube(puku_client *client, const int *corners, int count) {
    puku_spec *spec = puku_spec_new("");
    for (const char *name = "abc"; *name; name++)
        puku_spec_add_key(spec, (char[]){*name, 0}, PUKU_INT8);
    puku_spec_set_range_columns(spec, NAMES("a", "b"));
    puku_spec_add_split(spec, VALUES(puku_int(0), puku_int(0)));
    puku_table *table = create_small(client, spec, "cube");
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_row *row = puku_row_new(table);
    for (int n = 0; n < count * count * count; n++) {
        for (int i = 0, rest = n; i < 3; i++, rest /= count)
            puku_row_set_int(row, (size_t)i, corners[rest % count]);
        assert_ok(puku_session_apply(session, PUKU_INSERT, row, 0));
    }
    assert_ok(puku_session_close(session));
    puku_row_free(row);
    return table;
}

/* Rows are numbered in key order, so a prefix of that many digits covers a run of 4^(3 - size). */
static void test_key_ranges_select_their_rows(void **state) {
    static const int corners[] = {-128, -1, 0, 127};
    puku_table *table = cube(*state, corners, 4);
    puku_scanner *scanner = puku_scanner_new(table);
    unsigned seed = 1;
    for (int trial = 0; trial < 150; trial++) {
        unsigned flags = (unsigned)rand_r(&seed) % 4;
        puku_value bounds[2][3];
        size_t sizes[2];
        int edges[2];
        for (int side = 0; side < 2; side++) {
            int first = 0, run = 64;
            sizes[side] = (size_t)rand_r(&seed) % 4;
            for (size_t i = 0; i < sizes[side]; i++) {
                int digit = rand_r(&seed) % 4;
                bounds[side][i] = puku_int(corners[digit]);
                run /= 4;
                first += digit * run;
            }
            bool beyond = sizes[side] ? (flags >> side & 1) != 0 : side == 1;
            edges[side] = first + (beyond ? run : 0);
        }
        puku_scanner_set_key_range(scanner, bounds[0], sizes[0], bounds[1], sizes[1], flags);
        assert_int_equal(count_rows(scanner), MAX(edges[1] - edges[0], 0));
    }
    puku_scanner_set_key_range(scanner, VALUES(puku_int(0), puku_int(0), puku_int(-1)),
                               VALUES(puku_int(0), puku_int(0), puku_int(0)), 0);
    assert_int_equal(count_rows(scanner), 1);
    puku_scanner_free(scanner);
    puku_table_close(table);
}

/* Takes one batch of the part at a time, each from a new scan. */
static void read_by_resuming(puku_scanner *scanner, const char *whole, int *times_seen) {
    char part[200];
    snprintf(part, sizeof part, "%s", whole);
    for (bool more = true; more;) {
        puku_scanner_set_part(scanner, part);
        struct open_scan scan = scan_begin(scanner);
        more = scan_next(&scan);
        for (int64_t row = 0; row < scan.batch.length; row++)
            times_seen[cell(&scan, 0, row).as.integer]++;
        snprintf(part, sizeof part, "%s", puku_stream_rest(&scan.stream));
        scan_end(&scan);
    }
}

static void test_parts_hold_each_row_once(void **state) {
    enum { ROWS = 6000 };
    puku_table *table = filled(*state, "parted", 3, ROWS);
    if (!puku_client_is_kudu(*state)) assert_ok(puku_table_flush(table));
    puku_scanner *scanner = puku_scanner_new(table);
    puku_scanner_read_at(scanner, now(table));
    puku_scanner_set_order(scanner, PUKU_ORDERED_IN_TABLETS);
    puku_scanner_set_batch_bytes(scanner, 4000);
    puku_scanner_set_key_range(scanner, VALUES(puku_int(10)), NO_BOUND, 0);
    for (uint64_t part_bytes = 0; part_bytes <= 100; part_bytes += 100) {
        puku_parts *parts;
        int times_seen[ROWS] = {0};
        puku_scanner_set_part(scanner, NULL);
        assert_ok(puku_scanner_split(scanner, part_bytes, &parts));
        assert_in_range(puku_parts_count(parts), 3, part_bytes ? ROWS : 3);
        for (size_t i = 0; i < puku_parts_count(parts); i++)
            read_by_resuming(scanner, puku_parts_get(parts, i), times_seen);
        for (int k = 0; k < ROWS; k++) assert_int_equal(times_seen[k], k >= 10);
        puku_parts_free(parts);
    }
    uint64_t count;
    puku_scanner_set_part(scanner, "0123456789abcdef0123456789abcdef..");
    assert_fails(puku_scanner_count(scanner, &count), PUKU_NOT_FOUND, "has no tablet");
    puku_scanner_set_part(scanner, "0123456789abcdef0123456789abcdef.8.");
    assert_fails(puku_scanner_count(scanner, &count), PUKU_INVALID, "the part is not one");
    puku_scanner_free(scanner);
    puku_table_close(table);
}

static void test_instants_are_exact_and_shared(void **state) {
    puku_table *table = filled(*state, "instants", 2, 1), *elsewhere;
    puku_instant written = puku_client_instant(*state);
    puku_client *other;
    assert_ok(puku_connect(getenv("PUKU_MASTERS"), NULL, &other));
    assert_ok(puku_table_open(other, "instants", &elsewhere));
    puku_scanner *scanner = puku_scanner_new(elsewhere);
    puku_client_observe(other, written);
    puku_scanner_read_your_writes(scanner);
    assert_int_equal(count_rows(scanner), 1);
    for (unsigned later = 0; later < 2; later++) {
        puku_scanner_read_at(scanner, written + later);
        assert_int_equal(count_rows(scanner), later);
    }
    for (int64_t k = 1; k < 10; k++) {
        upsert_range(table, k, k + 1, 1);
        assert_true(now(elsewhere) > puku_client_instant(*state));
    }
    puku_scanner_free(scanner);
    puku_table_close(elsewhere);
    puku_client_close(other);
    puku_table_close(table);
}

static void copy_scan(const puku_scanner *scanner, puku_table *to, bool changes) {
    puku_session *session;
    assert_ok(puku_session_open(to, &session));
    struct open_scan scan = scan_begin(scanner);
    while (scan_next(&scan))
        assert_ok(
            changes ? puku_session_apply_changes(session, &scan.schema, &scan.batch, 0)
                    : puku_session_apply_batch(session, PUKU_UPSERT, &scan.schema, &scan.batch, 0));
    scan_end(&scan);
    assert_ok(puku_session_close(session));
}

static void test_changes_bring_a_copy_up_to_date(void **state) {
    puku_spec *spec = pairs_spec("", 2);
    puku_column_set_immutable(puku_spec_column(spec, 1), true);
    puku_spec_add_column(spec, "is_deleted", PUKU_BOOL);
    puku_table *table = create_small(*state, spec, "changing");
    upsert_range(table, 0, 10, 1);
    assert_ok(puku_table_spec(table, &spec));
    puku_table *copy = create_small(*state, spec, "changing too");
    puku_scanner *scanner = puku_scanner_new(table);
    puku_instant start = now(table);
    puku_scanner_read_at(scanner, start);
    copy_scan(scanner, copy, false);

    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_row *row = puku_row_new(table);
    apply_pair(session, row, PUKU_DELETE, 3, 0);
    apply_pair(session, row, PUKU_DELETE, 4, 0);
    apply_pair(session, row, PUKU_INSERT, 4, 100);
    apply_pair(session, row, PUKU_INSERT, 10, 1000);
    assert_ok(puku_session_close(session));
    puku_row_free(row);

    puku_scanner_read_changes(scanner, start, 0);
    puku_scanner_set_order(scanner, PUKU_ORDERED);
    struct open_scan scan = scan_begin(scanner);
    assert_true(scan_next(&scan) && puku_stream_instant(&scan.stream) > start);
    assert_string_equal(scan.schema.children[3]->name, "is_deleted_");
    assert_int_equal(scan.batch.length, 3);
    for (int64_t i = 0; i < 3; i++) {
        assert_int_equal(cell(&scan, 0, i).as.integer, ((int[]){3, 4, 10})[i]);
        assert_int_equal(cell(&scan, 3, i).as.boolean, i == 0);
    }
    scan_end(&scan);
    assert_int_equal(count_rows(scanner), 3);
    puku_scanner_set_order(scanner, PUKU_UNORDERED);
    copy_scan(scanner, copy, true);
    puku_scanner_free(scanner);
    scanner = puku_scanner_new(copy);
    assert_int_equal(sum_values(scanner), 8 + 100 + 1000);
    puku_scanner_free(scanner);
    puku_table_close(copy);
    puku_table_close(table);
}

/* One row of values that puku_row_set would refuse or change, as raw Arrow columns. */
static const struct {
    puku_type type;
    int32_t size;
    const char *name, *format, *bytes;
} ODD[] = {
    {PUKU_STRING, 3, "k", "u", "\xff\0\xfe"},
    {PUKU_VARCHAR, 6, "long", "u", "longer"},
    {PUKU_FLOAT, 4, "nan", "f", "\x01\x00\xa0\x7f"},
    {PUKU_DATE, 4, "day", "tdD", "\xff\xff\xff\x7f"},
    {PUKU_DECIMAL, 16, "price", "d:2,1",
     "\0\0\0\x80\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"},
};

enum { ODD_COUNT = COUNT_OF(ODD) };

static puku_error *write_odd_row(puku_table *table, const char *last_format) {
    struct ArrowSchema fields[ODD_COUNT], *field_list[ODD_COUNT];
    struct ArrowArray arrays[ODD_COUNT], *array_list[ODD_COUNT];
    const void *buffers[ODD_COUNT][3] = {0};
    int32_t offsets[ODD_COUNT][2] = {0};
    for (size_t i = 0; i < ODD_COUNT; i++) {
        bool is_text = ODD[i].format[0] == 'u';
        offsets[i][1] = ODD[i].size;
        buffers[i][1] = offsets[i];
        buffers[i][1 + is_text] = ODD[i].bytes;
        fields[i] = (struct ArrowSchema){.format = ODD[i].format, .name = ODD[i].name};
        arrays[i] =
            (struct ArrowArray){.length = 1, .n_buffers = 2 + is_text, .buffers = buffers[i]};
        field_list[i] = &fields[i];
        array_list[i] = &arrays[i];
    }
    fields[ODD_COUNT - 1].format = last_format;
    struct ArrowSchema schema = {.format = "+s", .n_children = ODD_COUNT, .children = field_list};
    struct ArrowArray batch = {.length = 1, .n_children = ODD_COUNT, .children = array_list};
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_error *error = puku_session_apply_batch(session, PUKU_INSERT, &schema, &batch, 0);
    assert_ok(puku_session_close(session));
    return error;
}

static void test_a_batch_passes_bit_for_bit(void **state) {
    puku_spec *spec = puku_spec_new("");
    for (size_t i = 0; i < ODD_COUNT; i++)
        (i ? puku_spec_add_column : puku_spec_add_key)(spec, ODD[i].name, ODD[i].type);
    puku_column_set_length(puku_spec_column(spec, 1), 2);
    puku_column_set_decimal(puku_spec_column(spec, 4), 2, 1);
    puku_table *table = create_small(*state, spec, "odd");
    assert_fails(write_odd_row(table, "d:2,0"), PUKU_INVALID, "the batch has \"d:2,0\"");
    assert_ok(write_odd_row(table, "d:2,1"));

    assert_ok(puku_table_spec(table, &spec));
    puku_table *copy = create_small(*state, spec, "odd too");
    puku_scanner *scanner = puku_scanner_new(table);
    copy_scan(scanner, copy, false);
    puku_scanner_free(scanner);
    scanner = puku_scanner_new(copy);
    struct open_scan scan = scan_begin(scanner);
    assert_true(scan_next(&scan));
    for (size_t i = 0; i < ODD_COUNT; i++) {
        const struct ArrowArray *array = scan.batch.children[i];
        assert_memory_equal(array->buffers[array->n_buffers - 1], ODD[i].bytes, ODD[i].size);
    }
    scan_end(&scan);
    puku_scanner_free(scanner);
    puku_table_close(copy);
    puku_table_close(table);
}

static void count_multiples(void *count, int64_t k, int64_t v UNUSED) {
    *(int *)count += k % 20 == 0;
}

static void test_a_bloom_filter_keeps_its_members(void **state) {
    puku_table *table = filled(*state, "bloomed", 2, 2000);
    puku_bloom *bloom = puku_bloom_new(puku_table_column(table, 0), 100, 0.01);
    for (int64_t k = 0; k < 2000; k += 20) puku_bloom_add(bloom, puku_int(k));
    puku_scanner *scanner = puku_scanner_new(table);
    puku_scanner_where_bloom(scanner, "k", bloom);
    int members = 0;
    assert_in_range(scan_pairs(scanner, count_multiples, &members), 100, 150);
    assert_int_equal(members, 100);

    uint64_t count;
    puku_bloom_add(bloom, puku_string("twenty"));
    puku_scanner_where_bloom(scanner, "k", bloom);
    puku_bloom_free(bloom);
    assert_fails(puku_scanner_count(scanner, &count), PUKU_INVALID, "bad Bloom filter");
    puku_scanner_free(scanner);
    puku_table_close(table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_whole_table_comes_in_order),
        cmocka_unit_test(test_key_ranges_select_their_rows),
        cmocka_unit_test(test_parts_hold_each_row_once),
        cmocka_unit_test(test_instants_are_exact_and_shared),
        cmocka_unit_test(test_changes_bring_a_copy_up_to_date),
        cmocka_unit_test(test_a_batch_passes_bit_for_bit),
        cmocka_unit_test(test_a_bloom_filter_keeps_its_members),
    };
    return cmocka_run_group_tests(tests, connect_to_cluster, disconnect);
}
