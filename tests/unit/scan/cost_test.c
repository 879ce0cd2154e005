/* What scans cost, counted in reads from disk and in memory held; and scans with set plots. */
#include "base/log.h"
#include "storage/split.h"
#include "storage/state.h"
#include "tests/unit/tablet/table.h"

enum { ROWS = 200000 };

static const size_t columns[] = {0, 1, 3};

struct outcome {
    size_t rows, deleted, reads, calls;
    size_t most_memory; /* Beyond what was in use before. */
};

static struct error *count_read(void *arg, enum sim_file_call call, const char *path UNUSED) {
    *(size_t *)arg += call == SIM_READ;
    return NULL;
}

static void assert_last_key(const struct scanner *scanner, int64_t wanted) {
    struct buffer encoded CLEANUP(buffer_release) = {0};
    struct slice key;
    key_append(&encoded, PHYS_I64, slice_of(&wanted, sizeof wanted), true);
    assert_true(scanner_last_key(scanner, &key));
    assert_slice_equal(key, buffer_slice(&encoded));
}

/* Checks that the keys ascend. */
static struct outcome run_scan(struct rig *rig, struct scan_spec spec) {
    struct outcome out = {0};
    struct scanner *scanner;
    struct batch batch CLEANUP(batch_release) = {0};
    size_t memory = budget_used(&rig->memory);
    spec.columns = columns;
    spec.column_count = COUNT_OF(columns);
    spec.marks_deleted = true;
    spec.snapshot = TIMESTAMP_NEVER;
    spec.limit = spec.limit ?: SCAN_NO_LIMIT;
    sim_set_disk_faults(rig->machine, count_read, &out.reads);
    assert_ok(scanner_open(rig->tablet, &spec, &scanner));
    scanner_init_batch(scanner, &batch);
    int64_t last = -1;
    for (bool more = true; more; out.calls++) {
        batch_clear(&batch);
        assert_ok(scanner_next(scanner, &batch, 64 * KIB, &more));
        for (size_t row = 0; row < batch.row_count; row++, out.rows++) {
            int64_t key = (int64_t)load_u64(batch.columns[0].values.data + 8 * row);
            assert_true(key > last);
            last = key;
            out.deleted += batch.columns[COUNT_OF(columns)].values.data[row];
        }
        if (batch.row_count > 0) assert_last_key(scanner, last);
        out.most_memory = MAX(out.most_memory, budget_used(&rig->memory) - memory);
    }
    scanner_close(scanner);
    sim_set_disk_faults(rig->machine, NULL, NULL);
    return out;
}

static uint64_t now(struct rig *rig) {
    return tablet_stats(rig->tablet).applied.timestamp + 1;
}

static struct outcome diff_since(struct rig *rig, uint64_t since) {
    return run_scan(rig, (struct scan_spec){.kind = SCAN_DIFF, .since = since});
}

static int start_with_small_files(void **state) {
    return table_start(state, 64 * KIB);
}

static int start_with_large_files(void **state) {
    return table_start(state, 64 * MIB);
}

static void test_a_diff_reads_only_what_changed(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = ROWS});
    flush(rig);
    uint64_t since = now(rig);
    write_rows(rig->tablet, (struct rows){OP_UPDATE, 5, 2, .value = 1, .stride = ROWS / 2});
    write_rows(rig->tablet, (struct rows){OP_DELETE, 77777, .count = 1});
    write_rows(rig->tablet, (struct rows){OP_UPDATE, .count = ROWS / 10, .value = 0, .first = 100});
    assert_ok(run_task(rig->tablet, MAINTENANCE_COMPACT_ALL));

    rig_restart(rig, false); /* To empty the cache. */
    assert_int_equal(diff_since(rig, now(rig)).reads, 0);
    struct outcome diff = diff_since(rig, since);
    assert_true(diff.rows == 3 && diff.deleted == 1 && diff.calls == 1);
    rig_restart(rig, false);
    struct outcome all = run_scan(rig, (struct scan_spec){.kind = SCAN_ORDERED});
    assert_int_equal(all.rows, ROWS - 1);
    assert_true(diff.reads < all.reads / 2);
}

static void test_rowsets_that_take_turns_row_by_row_come_out_in_order(void **state) {
    enum { STRIDE = 5, COUNT = 4000 };
    struct rig *rig = *state;
    for (int64_t i = 0; i < STRIDE; i++) { /* Each begins within the others. */
        flush(rig);
        write_rows(rig->tablet, (struct rows){OP_INSERT, i * 1001, COUNT, .stride = STRIDE});
    }
    write_rows(rig->tablet, (struct rows){OP_UPDATE, 5000, 1000, .value = 1, .stride = 7});
    write_rows(rig->tablet, (struct rows){OP_DELETE, 6000, 1000, .stride = 3});
    struct scan_spec spec = {.kind = SCAN_ORDERED};
    assert_int_equal(run_scan(rig, spec).rows, STRIDE * COUNT - 1000);
    spec.limit = 7777;
    assert_int_equal(run_scan(rig, spec).rows, spec.limit);
}

static void test_a_diff_skips_the_unchanged_rows_in_memory(void **state) {
    struct rig *rig = *state;
    for (int64_t i = 0; i < 4; i++) /* Too many spans for one call to follow the tree through. */
        write_rows(rig->tablet, (struct rows){OP_INSERT, i * ROWS, .count = ROWS});
    uint64_t since = now(rig);
    write_rows(rig->tablet, (struct rows){OP_UPDATE, 0, 100, .value = 1, .stride = 7919});
    write_rows(rig->tablet, (struct rows){OP_DELETE, 1, 100, .stride = 7919});
    struct outcome diff = diff_since(rig, since);
    assert_true(diff.rows == 200 && diff.deleted == 100 && diff.calls == 1);
}

static void test_a_diff_sorts_out_a_key_with_many_versions(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 3});
    uint64_t since = now(rig);
    for (int64_t i = 1; i <= 3000; i++) {
        write_rows(rig->tablet, (struct rows){OP_UPDATE, 1, 1, .value = i});
        if (i == 1500) flush(rig);
    }
    write_rows(rig->tablet, (struct rows){OP_DELETE, 1, .count = 1});
    for (int64_t value = 2999; value <= 3000; value++) {
        struct slice wanted = slice_of(&value, sizeof value);
        struct predicate equal = {1, PREDICATE_IN, .values = &wanted, .value_count = 1};
        struct outcome diff = run_scan(rig, (struct scan_spec){.kind = SCAN_DIFF,
                                                               .since = since,
                                                               .predicates = &equal,
                                                               .predicate_count = 1});
        assert_true(diff.rows == (value == 3000) && diff.deleted == diff.rows);
    }
}

static void test_a_diff_never_has_a_gap(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 10});
    struct scan_spec spec = {.kind = SCAN_DIFF, .since = now(rig), .snapshot = now(rig) - 1};
    struct scanner *scanner;
    assert_fails(scanner_open(rig->tablet, &spec, &scanner), ERR_INVALID, "after its end");
    tablet_advance(rig->tablet, next_position(rig->tablet, (TABLE_HISTORY_SECONDS + 1) * SECOND));
    spec.snapshot = now(rig);
    assert_fails(scanner_open(rig->tablet, &spec, &scanner), ERR_EXPIRED, "start of the diff");
}

static void test_an_ordered_scan_opens_files_as_it_reaches_them(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = ROWS / 2, .stride = 2});
    flush(rig);
    write_rows(rig->tablet, (struct rows){OP_INSERT, 1, ROWS / 2, .stride = 2});
    flush(rig);
    rig_restart(rig, false);
    size_t files = tablet_stats(rig->tablet).rowsets;
    assert_true(files > 20);
    assert_true(run_scan(rig, (struct scan_spec){.kind = SCAN_ORDERED, .limit = 10}).reads < files);
    run_scan(rig, (struct scan_spec){.kind = SCAN_ORDERED}); /* Fills the cache. */
    struct outcome all = run_scan(rig, (struct scan_spec){.kind = SCAN_ORDERED});
    assert_int_equal(all.rows, ROWS);
    assert_in_range(all.most_memory, 32 * KIB, 128 * KIB);
}

static void test_a_column_dropped_before_the_scan_opens_is_a_mismatch(void **state) {
    struct rig *rig = *state;
    struct tablet_definition old CLEANUP(tablet_definition_release) = table_definition();
    struct tablet_definition next CLEANUP(tablet_definition_release) = table_definition();
    schema_unref(next.schema);
    assert_ok(schema_new(old.schema->columns, 3, 1, &next.schema));
    next.version++;
    assert_ok(tablet_alter(rig->tablet, next_position(rig->tablet, 1), &next));

    struct predicate is_null = {.column = 3, .kind = PREDICATE_IS_NULL};
    struct scan_spec spec = {
        .schema = old.schema, .columns = columns, .column_count = 3, .snapshot = TIMESTAMP_NEVER};
    struct scanner *scanner;
    assert_fails(scanner_open(rig->tablet, &spec, &scanner), ERR_MISMATCH,
                 "\"s\" has been dropped");
    spec.column_count = 2;
    assert_ok(scanner_open(rig->tablet, &spec, &scanner));
    scanner_close(scanner);
    spec.predicates = &is_null;
    spec.predicate_count = 1;
    assert_fails(scanner_open(rig->tablet, &spec, &scanner), ERR_MISMATCH,
                 "\"s\" has been dropped");
}

static void test_a_scan_outlives_its_tablet_if_its_files_can_stay_open(void **state) {
    struct rig *rig = *state;
    rig->options.open_files = 2;
    for (int64_t files = 2; files <= 3; files++) {
        struct tablet_definition definition CLEANUP(tablet_definition_release) = table_definition();
        rig_restart(rig, false);
        for (int64_t i = 0; i < files; i++) {
            write_rows(rig->tablet, (struct rows){OP_INSERT, 100 * i, .count = 100});
            flush(rig);
        }
        struct tablet *old = rig->tablet;
        struct scanner *scanner = open_sums(old, TIMESTAMP_NEVER), *late;
        assert_ok(tablet_destroy(old));
        assert_fails(scanner_open(old, &(struct scan_spec){0}, &late), ERR_CANCELLED, "deleted");
        struct sums sums = {0};
        if (files == 2)
            assert_ok(finish_sums(old, scanner, &sums));
        else
            assert_fails(finish_sums(old, scanner, &sums), ERR_CANCELLED, "deleted");
        assert_int_equal(sums.count, files == 2 ? 200 : 0);
        assert_ok(tablet_create(rig->store, RIG_FOLDER, tablet_spec(old), &definition,
                                (struct slice){0}, &rig->tablet));
        tablet_unref(old);
    }
}

static size_t calls_to_count(struct rig *rig, enum scan_kind kind, size_t filter_count) {
    static const uint8_t bits[BLOOM_MIN_SIZE];
    struct value_bloom *filters AUTO_FREE = xcalloc(filter_count, sizeof *filters);
    for (size_t i = 0; i < filter_count; i++) filters[i].bits = slice_of(bits, sizeof bits);
    struct predicate none = {1, PREDICATE_BLOOM, .blooms = filters, .bloom_count = filter_count};
    struct scan_spec spec = {kind, .predicates = &none, .predicate_count = 1,
                             .snapshot = TIMESTAMP_NEVER, .limit = SCAN_NO_LIMIT};
    struct scanner *scanner;
    struct batch counted = {0};
    size_t calls = 0;
    assert_ok(scanner_open(rig->tablet, &spec, &scanner));
    for (bool more = true; more; calls++) assert_ok(scanner_next(scanner, &counted, MIB, &more));
    scanner_close(scanner);
    assert_int_equal(counted.row_count, 0);
    return calls;
}

static void test_each_bloom_filter_counts_as_work(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 10000});
    for (enum scan_kind kind = SCAN_UNORDERED; kind <= SCAN_DIFF; kind++) {
        assert_int_equal(calls_to_count(rig, kind, 1), 1);
        assert_true(calls_to_count(rig, kind, 500) > 1);
    }
}

static size_t spans_in_key_order(struct rowset *rowset, const struct schema *schema,
                                 uint64_t snapshot) {
    struct walk_spec spec = {.snapshot = snapshot, .ordered = true, .schema = schema};
    struct walk *walk;
    size_t spans = 0;
    assert_ok(rowset->ops->walk(rowset, &spec, &walk));
    do {
        assert_ok(walk->ops->next(walk));
        spans += walk->span.count > 0;
    } while (walk->span.count > 0);
    walk_close(walk);
    return spans;
}

/* A span is made under the lock that an apply needs. */
static void test_a_span_passes_few_keys_that_came_after_its_snapshot(void **state) {
    enum { LATER = 20 * BLOCK_ROWS };
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 3, .stride = LATER + 1});
    uint64_t snapshot = now(rig);
    write_rows(rig->tablet, (struct rows){OP_INSERT, .first = 1, .count = LATER});
    assert_true(
        spans_in_key_order(rig->tablet->intake.memrowset, schema_of(rig->tablet), snapshot) >= 10);

    struct scanner *scanner;
    struct sums sums;
    struct scan_spec spec = {SCAN_ORDERED, .columns = (size_t[]){0, 1, 2}, .column_count = 3,
                             .snapshot = snapshot, .limit = SCAN_NO_LIMIT};
    assert_ok(scanner_open(rig->tablet, &spec, &scanner));
    assert_ok(finish_sums(rig->tablet, scanner, &sums));
    assert_int_equal(sums.count, 3);
    assert_int_equal(sums.k, 3 * (LATER + 1));
}

static void test_a_split_is_even(void **state) {
    struct rig *rig = *state;
    struct arena arena CLEANUP(arena_release) = {0};
    struct schema *schema CLEANUP(schema_unref_indirect) = tablet_schema(rig->tablet);
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = ROWS / 2});
    flush(rig);
    struct split_spec spec = {schema, &columns[2], 1, .target_bytes = ROWS / 2};
    struct parts parts;
    assert_ok(tablet_split(rig->tablet, &spec, &arena, &parts));
    assert_in_range(parts.count, 8, 12); /* Each row has 8 random bytes. */
    for (size_t i = 0; i + 1 < parts.count; i++) {
        struct scan_spec part = {.kind = SCAN_ORDERED, .keys = parts.items[i].keys};
        assert_in_range(run_scan(rig, part).rows, ROWS / 2 / 13, ROWS / 2 / 7);
    }
}

int main(void) {
#define TEST(name, files)                                                                          \
    cmocka_unit_test_setup_teardown(name, start_with_##files##_files, table_stop)
    const struct CMUnitTest tests[] = {
        TEST(test_a_diff_reads_only_what_changed, large),
        TEST(test_rowsets_that_take_turns_row_by_row_come_out_in_order, large),
        TEST(test_a_diff_skips_the_unchanged_rows_in_memory, large),
        TEST(test_a_diff_sorts_out_a_key_with_many_versions, large),
        TEST(test_a_diff_never_has_a_gap, large),
        TEST(test_an_ordered_scan_opens_files_as_it_reaches_them, small),
        TEST(test_a_column_dropped_before_the_scan_opens_is_a_mismatch, large),
        TEST(test_a_scan_outlives_its_tablet_if_its_files_can_stay_open, large),
        TEST(test_each_bloom_filter_counts_as_work, large),
        TEST(test_a_span_passes_few_keys_that_came_after_its_snapshot, large),
        TEST(test_a_split_is_even, small),
    };
    log_set_level(LOG_ERROR);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
