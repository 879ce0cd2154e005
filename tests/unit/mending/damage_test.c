/* Finding damage, and living with it. */
#include "tests/unit/mending/rig.h"
#include "tserver/replica.h"

enum { ROWS = 2000, INTERVAL_MS = 10000, NEVER_MS = 3600000 };

static const struct tserver_options scrubbing = {.scrub_interval_ms = INTERVAL_MS};

/* Two rowsets, of the lower and the upper keys. */
static struct rig *loaded(size_t nodes, int replicas, struct tserver_options options) {
    struct rig *rig = rig_new(1, nodes, replicas, options, NEVER_MS);
    for (size_t key = 0; key < ROWS; key += 50) {
        assert_ok(rig_write(rig, key, 50));
        if ((key + 50) % (ROWS / 2) == 0) rig_flush(rig);
    }
    return rig;
}

static bool is_rebuilt(struct rig *rig, const struct node *node) {
    return rig_is_whole(rig, 3) && rig_replica(rig, node)->folder.joined > 0;
}

static void test_the_scrub_has_a_damaged_replica_rebuilt(void **state UNUSED) {
    for (int leads = 0; leads < 2; leads++) {
        struct rig *rig = loaded(3, 3, scrubbing);
        struct node *node = leads ? rig_leader(rig) : rig_follower(rig, 0);
        rig_assert_rows(rig); /* The cache holds the page as it was. */
        rig_damage(rig, node, ".rows", 50);
        RUN_UNTIL(rig, INTERVAL_MS + 2000, is_rebuilt(rig, node));
        rig_assert_rows(rig);
        rig_free(rig);
    }
}

/* One that has had rows can go on elsewhere only if it is ordered. */
static void test_a_scan_that_meets_damage_is_served_by_another(void **state UNUSED) {
    for (int ordered = 0; ordered < 2; ordered++) {
        struct rig *rig = loaded(3, 3, (struct tserver_options){0});
        struct node *leader = rig_leader(rig);
        rig->scans_in_order = ordered;
        rig_damage(rig, leader, "1.rows", 50);
        rig_assert_rows(rig);
        RUN_UNTIL(rig, 5000, is_rebuilt(rig, leader));
        rig_free(rig);
    }
}

static struct error *fail_reads_of_rows(void *arg UNUSED, enum sim_file_call call,
                                        const char *path) {
    bool fails = call == SIM_READ && strstr(path, ".0/") && strstr(path, ".rows");
    return fails ? error_new(ERR_IO, "bad sector") : NULL;
}

static void test_so_is_one_that_meets_a_bad_sector(void **state UNUSED) {
    struct rig *rig = loaded(4, 3, (struct tserver_options){0});
    struct node *leader = rig_leader(rig);
    sim_set_disk_faults(leader->machine, fail_reads_of_rows, NULL);
    rig_assert_rows(rig);
    RUN_UNTIL(rig, 10000,
              rig_is_whole(rig, 3) && (!rig_replica(rig, leader) || is_rebuilt(rig, leader)));
    rig_free(rig);
}

static struct error *fail_one_read(void *arg, enum sim_file_call call, const char *path) {
    int *reads_before = arg;
    bool fails = call == SIM_READ && strstr(path, ".rows") && (*reads_before)-- == 0;
    return fails ? error_new(ERR_IO, "a passing error") : NULL;
}

static void test_one_failed_read_is_no_damage(void **state UNUSED) {
    struct rig *rig = loaded(1, 1, scrubbing);
    int reads_before = 0;
    sim_set_disk_faults(rig->nodes->machine, fail_one_read, &reads_before);
    rig_assert_rows(rig);
    assert_true(reads_before < 0);
    for (int nth = 0; nth < 5; nth++) { /* Now it is the scrub that reads. */
        reads_before = nth;
        RUN_UNTIL(rig, 2 * INTERVAL_MS, reads_before < 0);
    }
    sim_run_for(rig->sim, 1000);
    assert_null(rig_replica(rig, rig->nodes)->damage);
    assert_ok(rig_write(rig, 0, 1));
    rig_free(rig);
}

static void test_damage_outlasts_restarts_until_the_file_is_put_back(void **state UNUSED) {
    struct rig *rig = loaded(1, 1, (struct tserver_options){0});
    struct node *node = rig->nodes;
    uint8_t found[MAX_KEYS];
    sim_run_for(rig->sim, 10000); /* The scrub's next pass is a week away. */
    rig_damage(rig, node, ".rows", 50);
    assert_fails(rig_read(rig, 0, ROWS, found), ERR_CORRUPT, "checksum");
    for (int i = 0; i < 2; i++) {
        sim_run_for(rig->sim, 1000);
        rig_restart(node, SIM_POWER_CUT);
        assert_fails(rig_write(rig, ROWS, 1), ERR_CORRUPT, "takes no writes");
    }
    rig_damage(rig, node, ".rows", 50); /* Flips the bit back. */
    rig_restart(node, SIM_POWER_CUT);
    assert_ok(rig_write(rig, ROWS, 1));
    assert_int_equal(rig_files(rig, node, "/damaged", NULL), 0);
    rig_assert_rows(rig);
    rig_free(rig);
}

static struct error *hang_after_a_read(void *machine, enum sim_file_call call, const char *path) {
    if (call == SIM_READ && strstr(path, ".rows"))
        sim_set_disk_state(sim_disk_at(machine, path), SIM_DISK_HUNG);
    return NULL;
}

static void test_the_scrub_leaves_a_read_that_hangs(void **state UNUSED) {
    struct tserver_options options = {.server.log_dir = "/log", .scrub_interval_ms = INTERVAL_MS};
    struct rig *rig = loaded(1, 1, options);
    struct node *node = rig->nodes;
    sim_set_disk_faults(node->machine, hang_after_a_read, node->machine);
    RUN_UNTIL(rig, 2 * INTERVAL_MS, sim_counts(rig->sim)->hung_calls > 0);
    size_t passes = tserver_counts(node->tserver)->scrubs;
    RUN_UNTIL(rig, 6 * INTERVAL_MS, tserver_counts(node->tserver)->scrubs >= passes + 2);

    sim_set_disk_faults(node->machine, NULL, NULL);
    sim_set_disk_state(sim_disk_at(node->machine, "/data"), SIM_DISK_SOUND);
    rig_damage(rig, node, ".rows", 50);
    RUN_UNTIL(rig, 3 * INTERVAL_MS, rig_replica(rig, node)->damage);
    rig_free(rig);
}

static void test_a_master_mends_its_files_before_a_restart(void **state UNUSED) {
    static const char *const names[] = {"/catalog", ".wal"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct rig *rig = loaded(1, 1, (struct tserver_options){0});
        struct node master = {.machine = rig->master};
        struct sim_file *files;
        rig->master_scrub_ms = INTERVAL_MS;
        rig_restart_master(rig);
        sim_run_for(rig->sim, 3000);
        assert_true(rig_files(rig, &master, names[i], &files) > 0);
        assert_true(sim_flip_bit(rig->master, files->path, 8 * MIN(files->size / 2, 100)));
        sim_run_for(rig->sim, INTERVAL_MS + 4000);
        for (size_t n = rig_files(rig, &master, names[i], &files); n--;)
            assert_false(files[n].rotten);
        rig_restart_master(rig);
        rig_assert_rows(rig);
        rig_free(rig);
    }
}

static void test_two_damaged_replicas_of_three_cost_no_write(void **state UNUSED) {
    struct rig *rig = loaded(3, 3, scrubbing);
    struct node *first = rig_leader(rig), *second = rig_follower(rig, 0);
    sim_pause(rig->master, true); /* So that both are damaged at once. */
    rig_damage(rig, first, ".rows", 30);
    rig_damage(rig, second, ".rows", 70);
    RUN_UNTIL(rig, INTERVAL_MS + 2000,
              rig_replica(rig, first)->damage && rig_replica(rig, second)->damage);
    RUN_UNTIL(rig, 10000, rig_leader(rig) != first && rig_leader(rig) != second);
    sim_pause(rig->master, false);
    for (size_t key = ROWS; !is_rebuilt(rig, first) || !is_rebuilt(rig, second); key++) {
        assert_true(key < ROWS + 300);
        assert_ok(rig_write(rig, key, 1));
        sim_run_for(rig->sim, 200);
    }
    rig_assert_rows(rig);
    rig_free(rig);
}

static void test_a_tablet_that_is_damaged_everywhere_keeps_all_it_can(void **state UNUSED) {
    for (int replicas = 1; replicas <= 3; replicas += 2) {
        struct rig *rig = loaded(4, replicas, scrubbing);
        struct node *holders[3] = {rig_leader(rig)};
        for (int i = 1; i < replicas; i++) holders[i] = rig_follower(rig, (size_t)i - 1);
        for (int i = 0; i < replicas; i++) rig_damage(rig, holders[i], ".rows", 50);
        sim_run_for(rig->sim, 120000);

        uint8_t found[MAX_KEYS];
        assert_ok(rig_read(rig, ROWS / 2, ROWS / 2, found));
        assert_memory_equal(found + ROWS / 2, rig->versions + ROWS / 2, ROWS / 2);
        assert_fails(rig_read(rig, 0, ROWS, found), ERR_CORRUPT, "checksum");
        assert_fails(rig_write(rig, 0, 1), ERR_CORRUPT, "takes no writes");
        size_t kept = 0;
        for (int i = 0; i < replicas; i++) kept += rig_files(rig, holders[i], ".rows", NULL) == 2;
        assert_true(kept > (size_t)replicas / 2);
        rig_free(rig);
    }
}

static void test_a_manifest_and_deaths_are_written_again_from_memory(void **state UNUSED) {
    static const char *const names[] = {"/manifest", ".deaths"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct rig *rig = loaded(1, 1, scrubbing);
        assert_ok(rig_write(rig, 100, 100));
        rig_flush(rig);
        rig_damage(rig, rig->nodes, names[i], 50);
        sim_run_for(rig->sim, INTERVAL_MS + 2000);
        rig_restart(rig->nodes, SIM_POWER_CUT);
        rig_assert_rows(rig);
        assert_true(rig_is_whole(rig, 1));
        rig_free(rig);
    }
}

/* Wherever in the records it is: in a header or a payload, of an entry or of a vote. */
static void test_rot_in_the_log_is_left_behind_before_a_restart(void **state UNUSED) {
    for (uint64_t byte = 30; byte < 2000; byte += 97) {
        struct rig *rig = rig_new(byte, 1, 1, scrubbing, NEVER_MS);
        struct sim_file *segments;
        for (size_t key = 0; key < 6; key++) assert_ok(rig_write(rig, key, 1));
        assert_int_equal(rig_files(rig, rig->nodes, ".wal", &segments), 1);
        assert_true(sim_flip_bit(rig->nodes->machine, segments->path, byte * 8));
        sim_run_for(rig->sim, INTERVAL_MS + 4000);
        assert_int_equal(rig_files(rig, rig->nodes, segments->path, NULL), 0);
        rig_restart(rig->nodes, SIM_POWER_CUT);
        rig_assert_rows(rig);
        rig_free(rig);
    }
}

static void test_a_follower_that_needs_rotten_entries_gets_a_copy(void **state UNUSED) {
    struct rig *rig = rig_new(1, 3, 3, (struct tserver_options){0}, NEVER_MS);
    struct node *leader = rig_leader(rig), *behind = rig_follower(rig, 0);
    sim_crash(behind->machine, SIM_KILL);
    for (size_t key = 0; key < ROWS; key += 100) assert_ok(rig_write(rig, key, 100));
    rig_damage(rig, leader, ".wal", 25);
    rig_boot(behind);
    RUN_UNTIL(rig, 10000, rig_is_whole(rig, 3));
    assert_int_equal(tserver_counts(behind->tserver)->copies, 1);
    assert_int_equal(rig_replica(rig, leader)->folder.joined, 0);
    rig_assert_rows(rig);
    rig_free(rig);
}

static void test_the_scrub_keeps_its_pace_and_its_place_across_restarts(void **state UNUSED) {
    struct tserver_options slow = {.scrub_interval_ms = 600000, .scrub_rate = 32 * KIB};
    struct rig *rig = loaded(1, 1, slow);
    struct node *node = rig->nodes;
    uint64_t size = tablet_stats(rig_replica(rig, node)->tablet).disk_bytes, read = 0;
    size_t lives = 0, passes = 0;
    sim_run_for(rig->sim, 590000);
    for (; passes == 0; lives++) { /* No life is long enough for one file. */
        assert_true(lives < 30);
        rig_restart(node, SIM_KILL);
        sim_run_for(rig->sim, 4000);
        const struct tserver_counts *counts = tserver_counts(node->tserver);
        assert_true(counts->scrubbed_bytes <= 4 * slow.scrub_rate);
        read += counts->scrubbed_bytes;
        passes = counts->scrubs;
    }
    assert_in_range(read, size * 2, size * 5 / 2); /* The log holds the rows too. */
    rig_restart(node, SIM_KILL);
    sim_run_for(rig->sim, 400000);
    assert_int_equal(tserver_counts(node->tserver)->scrubbed_bytes, 0);
    rig_free(rig);
}

static void test_no_flipped_bit_passes_a_check(void **state UNUSED) {
    struct rig *rig = rig_new(1, 1, 1, (struct tserver_options){0}, NEVER_MS);
    for (int round = 0; round < 2; round++) {
        assert_ok(rig_write(rig, 0, 3));
        rig_flush(rig);
    }
    struct node *node = rig->nodes;
    struct tablet_image *image = tablet_image_pin(rig_replica(rig, node)->tablet);
    assert_false(image->files[image->file_count - 1].holds_rows);
    for (const struct tablet_file *file = image->files; file < image->files + image->file_count;
         file++) {
        const char *path = arena_format(&rig->arena, "%s/%s", image->folder, file->name);
        for (uint64_t byte = 0; byte <= file->size; byte++) { /* The last is no byte at all. */
            uint64_t bit = byte * 8 + byte % 8;
            bool flipped = sim_flip_bit(node->machine, path, bit);
            struct checked_file *reader =
                checked_file_new(node->tserver->store, image->folder, file);
            struct error *err = NULL;
            struct slice bytes;
            for (uint64_t at = 0; !err && at < file->size; at += 100)
                err = checked_file_read(reader, at, MIN(file->size - at, 100), &bytes);
            if (error_is(err, ERR_CORRUPT) != flipped) FAIL("byte %zu of %s", (size_t)byte, path);
            error_free(err);
            checked_file_free(reader);
            assert_true(sim_flip_bit(node->machine, path, bit) == flipped);
        }
    }
    tablet_image_release(image);
    rig_free(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_scrub_has_a_damaged_replica_rebuilt),
        cmocka_unit_test(test_a_scan_that_meets_damage_is_served_by_another),
        cmocka_unit_test(test_so_is_one_that_meets_a_bad_sector),
        cmocka_unit_test(test_one_failed_read_is_no_damage),
        cmocka_unit_test(test_damage_outlasts_restarts_until_the_file_is_put_back),
        cmocka_unit_test(test_the_scrub_leaves_a_read_that_hangs),
        cmocka_unit_test(test_a_master_mends_its_files_before_a_restart),
        cmocka_unit_test(test_two_damaged_replicas_of_three_cost_no_write),
        cmocka_unit_test(test_a_tablet_that_is_damaged_everywhere_keeps_all_it_can),
        cmocka_unit_test(test_a_manifest_and_deaths_are_written_again_from_memory),
        cmocka_unit_test(test_rot_in_the_log_is_left_behind_before_a_restart),
        cmocka_unit_test(test_a_follower_that_needs_rotten_entries_gets_a_copy),
        cmocka_unit_test(test_the_scrub_keeps_its_pace_and_its_place_across_restarts),
        cmocka_unit_test(test_no_flipped_bit_passes_a_check),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
