/* What the model cannot judge: what is stored, refused, rewritten and deleted. */
#include "tests/unit/tablet/table.h"

static int start(void **state) {
    return table_start(state, 256 * KIB);
}

static void write_and_flush(struct rig *rig, struct rows rows) {
    write_rows(rig->tablet, rows);
    flush(rig);
}

static size_t files_in_folder(struct rig *rig) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names names;
    assert_ok(env_list_dir(rig->env, RIG_FOLDER, &arena, &names));
    return names.count;
}

/* Writes */

static void test_the_same_rows_again_store_nothing(void **state) {
    struct rig *rig = *state;
    struct rows rows = {OP_UPSERT, .count = 3000, .value = 1};
    write_rows(rig->tablet, rows);
    size_t memory = budget_used(&rig->memory);
    write_rows(rig->tablet, rows);
    assert_int_equal(budget_used(&rig->memory), memory);

    flush(rig);
    uint64_t disk_bytes = tablet_stats(rig->tablet).disk_bytes;
    write_rows(rig->tablet, rows);
    write_rows(rig->tablet, (struct rows){OP_UPDATE, .count = 3000, .value = 1});

    const struct schema *schema = schema_of(rig->tablet);
    struct row_writer round_trip CLEANUP(row_writer_release) = {0};
    rows_encode(schema, (struct rows){OP_DELETE, .count = 3000}, &round_trip);
    rows_encode(schema, (struct rows){OP_INSERT, .count = 4000, .value = 2}, &round_trip);
    rows_encode(schema, (struct rows){OP_DELETE, .first = 3000, .count = 1000}, &round_trip);
    rows_encode(schema, (struct rows){OP_UPDATE, .count = 3000, .value = 1}, &round_trip);
    struct write_request request = {NULL, schema, .ops = row_writer_ops(&round_trip)};
    struct write_result result CLEANUP(write_result_release);
    assert_ok(tablet_apply(rig->tablet, next_position(rig->tablet, 1), &request, &result));
    assert_int_equal(result.succeeded[OP_INSERT], 4000);

    assert_int_equal(budget_used(&rig->memory), 0);
    flush(rig);
    struct tablet_stats stats = tablet_stats(rig->tablet);
    assert_int_equal(stats.disk_bytes, disk_bytes);
    assert_int_equal(stats.durable.index, stats.applied.index);
}

static void test_a_refused_request_changes_nothing(void **state) {
    struct rig *rig = *state;
    const struct schema *schema = schema_of(rig->tablet);
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    rows_encode(schema, (struct rows){OP_INSERT, .count = 10}, &writer);
    struct request_id id = {slice_of_text("client"), 1, 1};
    struct write_request good = {&id, schema, .ops = row_writer_ops(&writer)}, bad = good;

    bad.ops.rows.size--;
    assert_int_equal(refusal_of(rig->tablet, &bad), ERR_INVALID);

    struct row_writer split CLEANUP(row_writer_release) = {0};
    rows_encode(schema, (struct rows){OP_INSERT, .count = 1}, &split);
    rows_encode(schema, (struct rows){OP_SPLIT_ROW, .count = 1}, &split);
    bad.ops = row_writer_ops(&split);
    assert_int_equal(refusal_of(rig->tablet, &bad), ERR_INVALID);

    struct schema *other CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new(&(struct column){.name = "k", .type = TYPE_INT32}, 1, 1, &other));
    assert_int_equal(refusal_of(rig->tablet, &(struct write_request){&id, other, .ops = good.ops}),
                     ERR_MISMATCH);

    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).count, 0);
    assert_int_equal(refusal_of(rig->tablet, &good), 0); /* Its id was not used up. */
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).count, 10);
}

static void pass_minutes(struct rig *rig, int64_t minutes) {
    while (minutes-- > 0) tablet_advance(rig->tablet, next_position(rig->tablet, 60 * SECOND));
}

static void test_a_request_without_its_record_is_stale(void **state) {
    struct rig *rig = *state;
    static const struct {
        int64_t sequence, first_incomplete, minutes_later;
        int refusal;
        int64_t rows;
    } steps[] = {
        {5, 3, 0, 0, 1},           {4, 3, 0, 0, 2},           {5, 3, 9, 0, 2},
        {6, 5, 0, 0, 3},           {4, 3, 0, ERR_EXPIRED, 3}, {7, 5, 3, 0, 4},
        {5, 5, 0, ERR_EXPIRED, 4}, {6, 5, 0, 0, 4},           {INT64_MAX, 5, 0, ERR_INVALID, 4},
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        const struct schema *schema = schema_of(rig->tablet);
        struct row_writer writer CLEANUP(row_writer_release) = {0};
        rows_encode(schema, (struct rows){OP_INSERT, .first = (int64_t)i, .count = 1}, &writer);
        struct request_id id = {slice_of_text("c"), steps[i].sequence, steps[i].first_incomplete};
        struct write_request request = {&id, schema, .ops = row_writer_ops(&writer)};
        pass_minutes(rig, steps[i].minutes_later);
        assert_int_equal(refusal_of(rig->tablet, &request), steps[i].refusal);
        assert_int_equal(tablet_stats(rig->tablet).live_rows, steps[i].rows);
        flush(rig);
        rig_restart(rig, true);
    }
    tablet_advance(rig->tablet, next_position(rig->tablet, 24 * 3600 * SECOND));
    assert_true(budget_used(&rig->memory) > 0); /* A leap of the clock forgets nobody. */
    pass_minutes(rig, 60);
    assert_int_equal(budget_used(&rig->memory), 0);
}

static void test_a_key_may_have_more_versions_than_a_block(void **state) {
    struct rig *rig = *state;
    for (int64_t i = 1; i <= 2500; i++)
        write_rows(rig->tablet, (struct rows){OP_UPSERT, .count = 2, .value = i});
    for (int round = 0; round < 2; round++) {
        for (uint64_t snapshot = 1; snapshot <= 2501; snapshot += 250)
            assert_int_equal(sums_at(rig->tablet, snapshot).a, 2 * (snapshot - 1));
        flush(rig);
    }
}

/* Compaction */

static void test_a_load_in_key_order_is_not_rewritten(void **state) {
    struct rig *rig = *state;
    for (int64_t i = 0; i < 8; i++) {
        write_and_flush(rig, (struct rows){OP_INSERT, .first = i * 3000, .count = 3000});
        assert_int_equal(settle(rig->tablet), 0);
    }
    for (int64_t i = 0; i < 40; i++) {
        write_and_flush(rig, (struct rows){OP_INSERT, .first = 24000 + i * 10, .count = 10});
        settle(rig->tablet);
    }
    assert_in_range(tablet_stats(rig->tablet).rowsets, 9, 8 + 8);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).count, 24400);
}

/* Adds up the sizes of the files that have appeared since the last call. */
static void tally_new_files(struct rig *rig, const char *suffix, struct map *known,
                            uint64_t *bytes) {
    struct tablet_image *image = tablet_image_pin(rig->tablet);
    for (size_t i = 0; i < image->file_count; i++)
        if (strstr(image->files[i].name, suffix) &&
            !map_put(known, slice_of_text(image->files[i].name), rig))
            *bytes += image->files[i].size;
    tablet_image_release(image);
}

static void test_overlapping_files_are_merged_in_tiers(void **state) {
    struct rig *rig = *state;
    struct map known CLEANUP(map_release) = {0};
    uint64_t flushed = 0, rewritten = 0;
    for (int64_t i = 0; i < 40; i++) {
        write_and_flush(rig, (struct rows){OP_INSERT, .first = i, .count = 500, .stride = 40});
        tally_new_files(rig, ".rows", &known, &flushed);
        while (maintenance_needs(rig->tablet).compaction_score > 0) {
            assert_ok(run_task(rig->tablet, MAINTENANCE_COMPACT));
            tally_new_files(rig, ".rows", &known, &rewritten);
        }
        assert_in_range(tablet_stats(rig->tablet).rowsets, 1, 9);
    }
    assert_in_range(rewritten, 1, 3 * flushed);

    assert_ok(run_task(rig->tablet, MAINTENANCE_COMPACT_ALL));
    assert_int_equal(tablet_stats(rig->tablet).rowsets, 1);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).k, 20000 * 19999 / 2);
}

static void test_a_flush_writes_only_new_deaths(void **state) {
    struct rig *rig = *state;
    struct map known CLEANUP(map_release) = {0};
    uint64_t first = 0, later = 0;
    write_and_flush(rig, (struct rows){OP_INSERT, .count = 20000});
    write_and_flush(rig, (struct rows){OP_DELETE, .count = 4000, .stride = 5});
    tally_new_files(rig, ".deaths", &known, &first);
    for (int64_t i = 0; i < 50; i++) {
        write_and_flush(rig, (struct rows){OP_DELETE, .first = 5 * i + 1, .count = 1});
        tally_new_files(rig, ".deaths", &known, &later);
    }
    assert_in_range(later, 1, 2 * first);
    assert_in_range(files_in_folder(rig), 3, 40);
    rig_restart(rig, true);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).count, 20000 - 4000 - 50);
}

static void wait_for_expiry(struct rig *rig) {
    struct position position = next_position(rig->tablet, 0);
    position.timestamp = maintenance_needs(rig->tablet).expiry_timestamp - 1;
    tablet_advance(rig->tablet, position);
    struct maintenance_needs needs = maintenance_needs(rig->tablet);
    assert_true(!needs.flush_expires && needs.compaction_score == 0);
    tablet_advance(rig->tablet, next_position(rig->tablet, 1));
}

static void test_an_idle_tablet_sheds_its_history(void **state) {
    struct rig *rig = *state;
    write_and_flush(rig, (struct rows){OP_UPSERT, .count = 5000, .value = 1});
    uint64_t loaded = tablet_stats(rig->tablet).disk_bytes;
    assert_int_equal(maintenance_needs(rig->tablet).expiry_timestamp, TIMESTAMP_NEVER);
    write_and_flush(rig, (struct rows){OP_UPDATE, .count = 2500, .value = 3, .stride = 2});
    assert_int_equal(settle(rig->tablet), 1);
    assert_true(tablet_stats(rig->tablet).disk_bytes > loaded * 14 / 10);

    struct scanner *old = open_sums(rig->tablet, 2);
    wait_for_expiry(rig);
    assert_int_equal(settle(rig->tablet), 1);
    assert_true(tablet_stats(rig->tablet).disk_bytes < loaded * 12 / 10);
    assert_int_equal(maintenance_needs(rig->tablet).expiry_timestamp, TIMESTAMP_NEVER);

    size_t files = files_in_folder(rig);
    struct sums sums;
    assert_ok(finish_sums(rig->tablet, old, &sums));
    assert_int_equal(sums.a, 5000);
    assert_int_equal(settle(rig->tablet), 1);
    assert_int_equal(files_in_folder(rig), files - 1);

    rig_restart(rig, true); /* The entries that moved time on are lost, but so is the history. */
    assert_fails(scanner_open(rig->tablet, &(struct scan_spec){.snapshot = 2}, &old), ERR_EXPIRED,
                 "too old");
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).a, 10000);

    write_rows(rig->tablet, (struct rows){OP_DELETE, .count = 5000});
    wait_for_expiry(rig);
    assert_true(maintenance_needs(rig->tablet).flush_expires);
    flush(rig);
    settle(rig->tablet);
    assert_int_equal(files_in_folder(rig), 1);
}

static void test_a_hot_key_does_not_keep_a_replaced_file(void **state) {
    struct rig *rig = *state;
    write_and_flush(rig, (struct rows){OP_INSERT, .count = 100});
    int64_t value = 0;
    for (int round = 0; round < 4; round++) {
        write_rows(rig->tablet, (struct rows){OP_UPDATE, .first = 7, .count = 1, .value = ++value});
        struct maintenance *task =
            maintenance_begin(rig->tablet, round ? MAINTENANCE_FLUSH : MAINTENANCE_COMPACT_ALL);
        for (bool done = false; !done;) {
            assert_ok(maintenance_step(task, &done));
            write_rows(rig->tablet,
                       (struct rows){OP_UPDATE, .first = 7, .count = 1, .value = ++value});
        }
        maintenance_free(task);
    }
    struct tablet_image *image = tablet_image_pin(rig->tablet);
    assert_int_equal(files_in_folder(rig), image->file_count + 1);
    tablet_image_release(image);
    struct sums sums = sums_at(rig->tablet, TIMESTAMP_NEVER);
    assert_int_equal(sums.a, value);
    assert_int_equal(sums.b, sums.k);
}

/* Life */

static void test_a_destroyed_tablet_leaves_its_folder_to_another(void **state) {
    struct rig *rig = *state;
    struct tablet *old = rig->tablet, *none;
    const struct tablet_spec *spec = tablet_spec(old);
    struct tablet_definition definition CLEANUP(tablet_definition_release) = tablet_definition(old);
    write_and_flush(rig, (struct rows){OP_INSERT, .count = 100});
    assert_fails(tablet_create(rig->store, RIG_FOLDER, spec, &definition, (struct slice){0}, &none),
                 ERR_EXISTS, "already");
    write_rows(old, (struct rows){OP_INSERT, .first = 100, .count = 100});
    struct scanner *scanner = open_sums(old, TIMESTAMP_NEVER);
    struct maintenance *task = maintenance_begin(old, MAINTENANCE_FLUSH);
    bool done;
    for (int i = 0; i < 2; i++) assert_ok(maintenance_step(task, &done));

    assert_ok(tablet_destroy(old));
    assert_fails(tablet_open(rig->store, RIG_FOLDER, &none), ERR_NOT_FOUND, "could not open");
    assert_ok(
        tablet_create(rig->store, RIG_FOLDER, spec, &definition, (struct slice){0}, &rig->tablet));
    write_and_flush(rig, (struct rows){OP_INSERT, .count = 5});
    write_and_flush(rig, (struct rows){OP_INSERT, .first = 5, .count = 5});

    assert_fails(maintenance_step(task, &done), ERR_CANCELLED, "deleted");
    maintenance_free(task);
    struct sums sums;
    assert_ok(finish_sums(old, scanner, &sums));
    assert_true(sums.count == 200 && sums.b == 199 * 200 / 2);
    tablet_unref(old);
    rig_restart(rig, true);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).count, 10);
}

static void test_a_damaged_or_missing_file_stops_the_opening(void **state) {
    struct rig *rig = *state;
    write_and_flush(rig, (struct rows){OP_INSERT, .count = 100});
    write_and_flush(rig, (struct rows){OP_DELETE, .count = 10});
    struct tablet *none;
    static const char *const sealed[] = {RIG_FOLDER "/manifest", RIG_FOLDER "/000001.deaths"};
    for (size_t i = 0; i < COUNT_OF(sealed); i++) {
        assert_true(sim_flip_bit(rig->machine, sealed[i], 150));
        assert_fails(tablet_open(rig->store, RIG_FOLDER, &none), ERR_CORRUPT, sealed[i]);
        assert_true(sim_flip_bit(rig->machine, sealed[i], 150));
    }
    assert_ok(env_remove(rig->env, RIG_FOLDER "/000000.rows"));
    assert_fails(tablet_open(rig->store, RIG_FOLDER, &none), ERR_CORRUPT, "000000.rows");
}

static void test_a_full_disk_loses_nothing(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 5000, .value = 1});
    sim_set_disk_size(rig->machine, 10 * KIB);
    assert_fails(run_task(rig->tablet, MAINTENANCE_FLUSH), ERR_NO_SPACE, "could not flush");
    write_rows(rig->tablet, (struct rows){OP_UPDATE, .count = 1000, .value = 2});
    assert_int_equal(tablet_stats(rig->tablet).durable.index, 0);

    sim_set_disk_size(rig->machine, MIB);
    flush(rig);
    assert_int_equal(tablet_stats(rig->tablet).unflushed_bytes, 0);
    rig_restart(rig, true);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).a, 6000);
    assert_int_equal(sums_at(rig->tablet, 2).a, 5000);
}

static struct error *fail_one_sync(void *arg, enum sim_file_call call, const char *path) {
    int *countdown = arg;
    if (call != SIM_SYNC || --*countdown != 0) return NULL;
    return error_new(ERR_IO, "could not sync %s", path);
}

/* Whichever manifest a crash or a failed sync leaves behind, its files are there. */
static void test_a_flush_may_end_at_any_file_call(void **state UNUSED) {
    struct tablet_definition definition CLEANUP(tablet_definition_release) = table_definition();
    for (int seed = 0; seed < 280; seed++) {
        struct rig rig;
        rig_start(&rig, (uint64_t)seed, (struct store_options){0}, NULL, &definition);
        write_rows(rig.tablet, (struct rows){OP_INSERT, .count = 10});
        int nth = 1 + seed / 2 % 14;
        bool cuts_power = seed % 2;
        if (cuts_power)
            sim_crash_at_file_call(rig.machine, SIM_POWER_CUT, (uint64_t)nth);
        else
            sim_set_disk_faults(rig.machine, fail_one_sync, &nth);
        struct error *err = run_task(rig.tablet, MAINTENANCE_FLUSH);
        bool is_durable = !err && sim_is_up(rig.machine);
        error_free(err);
        sim_crash_at_file_call(rig.machine, SIM_KILL, 0);
        sim_set_disk_faults(rig.machine, NULL, NULL);
        if (!cuts_power) settle(rig.tablet); /* It deletes the files that it takes for unused. */

        rig_restart(&rig, cuts_power);
        uint64_t index = tablet_stats(rig.tablet).durable.index;
        assert_in_range(index, is_durable, 1);
        assert_int_equal(sums_at(rig.tablet, TIMESTAMP_NEVER).count, 10 * index);
        rig_stop(&rig);
    }
}

static struct error *no_room_for_manifest(void *arg UNUSED, enum sim_file_call call,
                                          const char *path) {
    if (call != SIM_WRITE || !strstr(path, "manifest")) return NULL;
    return error_new(ERR_NO_SPACE, "no room for %s", path);
}

static void test_failed_flushes_do_not_pile_up_files(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 100});
    write_rows(rig->tablet, (struct rows){OP_DELETE, .count = 10});
    struct tablet_image *image = tablet_image_pin(rig->tablet); /* It names none of them. */
    sim_set_disk_faults(rig->machine, no_room_for_manifest, NULL);
    for (int i = 0; i < 5; i++)
        assert_fails(run_task(rig->tablet, MAINTENANCE_FLUSH), ERR_NO_SPACE, "no room");
    settle(rig->tablet);
    assert_int_equal(files_in_folder(rig), 2); /* The manifest and its draft. */
    tablet_image_release(image);
}

static void test_a_manifest_in_doubt_keeps_only_its_own_files(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 5000, .value = 1});
    int nth = 4; /* The rows, the manifest, the folder, and the folder after the renaming. */
    sim_set_disk_faults(rig->machine, fail_one_sync, &nth);
    assert_fails(run_task(rig->tablet, MAINTENANCE_FLUSH), ERR_IO, "could not sync");
    sim_set_disk_size(rig->machine, 10 * KIB);
    for (int i = 0; i < 5; i++)
        assert_fails(run_task(rig->tablet, MAINTENANCE_FLUSH), ERR_NO_SPACE, "could not flush");
    settle(rig->tablet);
    assert_int_equal(files_in_folder(rig), 2);
    rig_restart(rig, false);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).a, 5000);
}

static struct error *fail_folder_sync(void *arg UNUSED, enum sim_file_call call, const char *path) {
    if (call != SIM_SYNC || strcmp(path, RIG_FOLDER) != 0) return NULL;
    return error_new(ERR_IO, "could not sync %s", path);
}

/* Or a power cut could keep the manifest's new name and lose those of its files. */
static void test_the_folder_is_synced_before_the_manifest_is_replaced(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 10});
    sim_set_disk_faults(rig->machine, fail_folder_sync, NULL);
    assert_fails(run_task(rig->tablet, MAINTENANCE_FLUSH), ERR_IO, "could not sync");
    sim_set_disk_faults(rig->machine, NULL, NULL);
    rig_restart(rig, false);
    assert_int_equal(tablet_stats(rig->tablet).durable.index, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, table_stop)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_the_same_rows_again_store_nothing),
        TEST(test_a_refused_request_changes_nothing),
        TEST(test_a_request_without_its_record_is_stale),
        TEST(test_a_key_may_have_more_versions_than_a_block),
        TEST(test_a_load_in_key_order_is_not_rewritten),
        TEST(test_overlapping_files_are_merged_in_tiers),
        TEST(test_a_flush_writes_only_new_deaths),
        TEST(test_an_idle_tablet_sheds_its_history),
        TEST(test_a_hot_key_does_not_keep_a_replaced_file),
        TEST(test_a_destroyed_tablet_leaves_its_folder_to_another),
        TEST(test_a_damaged_or_missing_file_stops_the_opening),
        TEST(test_a_full_disk_loses_nothing),
        cmocka_unit_test(test_a_flush_may_end_at_any_file_call),
        TEST(test_failed_flushes_do_not_pile_up_files),
        TEST(test_a_manifest_in_doubt_keeps_only_its_own_files),
        TEST(test_the_folder_is_synced_before_the_manifest_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
