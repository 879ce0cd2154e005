/* The simulator's faults must really strike, or the tests that rely on them prove nothing. */
#include "base/files.h"
#include "base/sim/sim.h"
#include "tests/unit/sim/peer.h"
#include "tests/unit/test.h"

struct pair {
    struct sim *sim;
    struct sim_machine *a, *b;
    struct env *env_a, *env_b;
    struct peer client, server; /* On a and on b, which echoes. */
};

static const struct address server_address = {"b", 7050};

static void pair_start(struct pair *pair, uint64_t seed) {
    *pair = (struct pair){.sim = sim_new(seed), .server.echoes = true};
    pair->env_a = sim_boot(pair->a = sim_add_machine(pair->sim, "a", 1));
    pair->env_b = sim_boot(pair->b = sim_add_machine(pair->sim, "b", 2));
    struct address address = server_address;
    assert_ok(env_listen(pair->env_b, &address, peer_accept, &pair->server));
    peer_connect(&pair->client, pair->env_a, &address);
    sim_run_for(pair->sim, 100);
}

static void pair_stop(struct pair *pair) {
    sim_free(pair->sim);
    buffer_release(&pair->client.received);
    buffer_release(&pair->server.received);
}

static void ping(struct pair *pair) {
    peer_send(&pair->client, slice_of_text("ping"));
    sim_run_for(pair->sim, 10000);
}

static uint64_t trace_of(uint64_t seed) {
    struct pair pair;
    pair_start(&pair, seed);
    for (int i = 0; i < 10; i++) ping(&pair);
    uint64_t trace = sim_trace(pair.sim);
    pair_stop(&pair);
    return trace;
}

static void test_a_seed_replays(void **state UNUSED) {
    assert_int_equal(trace_of(7), trace_of(7));
    assert_int_not_equal(trace_of(7), trace_of(8));
}

static void test_a_cut_holds_bytes_in_one_direction(void **state UNUSED) {
    struct pair pair;
    pair_start(&pair, 1);
    sim_cut_link(pair.b, pair.a);
    ping(&pair);
    assert_int_equal(pair.server.received.size, 4);
    assert_int_equal(pair.client.received.size, 0);
    sim_heal(pair.sim);
    sim_run_for(pair.sim, 10000);
    assert_int_equal(pair.client.received.size, 4);

    sim_isolate(pair.b);
    ping(&pair);
    assert_false(pair.client.closed);
    assert_true(sim_run_until(pair.sim, &pair.client.closed, 60000));
    assert_int_equal(pair.server.received.size, 4);
    pair_stop(&pair);
}

static void test_a_kill_closes_streams_and_ports(void **state UNUSED) {
    struct pair pair;
    pair_start(&pair, 1);
    sim_crash(pair.b, SIM_KILL);
    assert_true(sim_run_until(pair.sim, &pair.client.closed, 100));
    assert_false(pair.server.closed);
    pair.client.closed = false;
    peer_connect(&pair.client, pair.env_a, &server_address);
    assert_true(sim_run_until(pair.sim, &pair.client.closed, 100));
    assert_int_equal(pair.client.close_code, ERR_NETWORK);
    assert_int_equal(sim_counts(pair.sim)->streams_refused, 1);
    pair_stop(&pair);
}

static void test_a_power_cut_is_silent_until_the_machine_is_back(void **state UNUSED) {
    struct pair pair;
    pair_start(&pair, 1);
    sim_crash(pair.b, SIM_POWER_CUT);
    ping(&pair);
    assert_false(pair.client.closed);
    sim_boot(pair.b);
    assert_true(sim_run_until(pair.sim, &pair.client.closed, 10000));
    pair_stop(&pair);
}

static void set_flag(void *flag) {
    *(bool *)flag = true;
}

static void test_a_pause_stops_the_process_but_not_its_clocks(void **state UNUSED) {
    struct pair pair;
    struct timer timer = {0};
    bool fired = false;
    pair_start(&pair, 1);
    uint64_t before_ms = env_now_ms(pair.env_b);
    env_timer_start(pair.env_b, &timer, 5, set_flag, &fired);
    sim_pause(pair.b, true);
    ping(&pair);
    assert_false(fired || pair.server.received.size);
    assert_int_equal(env_now_ms(pair.env_b), before_ms + 10000);
    sim_set_clock_offset(pair.b, -5);
    assert_int_equal(env_wall_us(pair.env_b), env_wall_us(pair.env_a) - 5);
    sim_pause(pair.b, false);
    sim_run_for(pair.sim, 100);
    assert_true(fired && pair.client.received.size == 4);
    pair_stop(&pair);
}

/* Disks */

enum { PIECE = 2048 };

static struct file *write_pieces(struct env *env) {
    uint8_t piece[PIECE];
    struct file *file = NULL;
    memset(piece, 1, sizeof piece);
    assert_ok(env_open(env, "/synced", FILE_CREATE, &file));
    assert_ok(env_sync_dir(env, "/"));
    assert_ok(file_write(file, 0, slice_of(piece, PIECE)));
    assert_ok(file_sync(file));
    assert_ok(file_write(file, PIECE, slice_of(piece, PIECE)));
    return file;
}

enum remains { LOST, WHOLE, TORN, REORDERED, REMAINS_COUNT };

/* Checks the first piece, and says what became of the second. */
static enum remains read_pieces(struct env *env) {
    uint8_t bytes[2 * PIECE] = {0};
    struct file *file = NULL;
    uint64_t size = 0;
    assert_ok(env_open(env, "/synced", FILE_READ, &file));
    assert_ok(file_size(file, &size));
    assert_ok(file_read(file, 0, bytes, size));
    file_close(file);
    assert_null(memchr(bytes, 0, PIECE));
    const uint8_t *gap = memchr(bytes, 0, sizeof bytes);
    if (!gap) return WHOLE;
    if (memchr(gap, 1, (size_t)(bytes + sizeof bytes - gap))) return REORDERED;
    return gap == bytes + PIECE ? LOST : TORN;
}

static void test_a_power_cut_keeps_what_was_synced_and_anything_of_the_rest(void **state UNUSED) {
    int remains[REMAINS_COUNT] = {0}, names_kept[2] = {0};
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct sim *sim = sim_new(seed);
        struct sim_machine *machine = sim_add_machine(sim, "a", 1);
        struct env *env = sim_boot(machine);
        file_close(write_pieces(env));
        assert_ok(env_make_dir(env, "/unsynced"));
        sim_crash(machine, SIM_KILL);
        assert_int_equal(read_pieces(sim_boot(machine)), WHOLE);
        sim_crash(machine, SIM_POWER_CUT);
        env = sim_boot(machine);
        remains[read_pieces(env)]++;
        struct error *err = env_remove(env, "/unsynced");
        names_kept[!err]++;
        error_free(err);
        sim_free(sim);
    }
    for (int i = 0; i < REMAINS_COUNT; i++) assert_true(remains[i] > 0);
    assert_true(names_kept[0] > 0 && names_kept[1] > 0);
}

static void test_a_sealed_file_is_old_or_new_wherever_the_crash_strikes(void **state UNUSED) {
    static const struct file_format format = {"TESTFILE", 1};
    int outcomes[2] = {0};
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct sim *sim = sim_new(seed);
        struct sim_machine *machine = sim_add_machine(sim, "a", 1);
        struct env *env = sim_boot(machine);
        assert_ok(files_write_sealed(env, "/f", &format, slice_of_text("0")));
        sim_crash_at_file_call(machine, SIM_POWER_CUT, 1 + seed % 5);
        assert_fails(files_write_sealed(env, "/f", &format, slice_of_text("1")), ERR_IO, "crashed");
        struct buffer payload CLEANUP(buffer_release) = {0};
        assert_ok(files_read_sealed(sim_boot(machine), "/f", &format, &payload));
        outcomes[payload.data[0] == '1']++;
        sim_free(sim);
    }
    assert_true(outcomes[0] > 0 && outcomes[1] > 0);
}

static struct error *fail_syncs(void *arg UNUSED, enum sim_file_call call, const char *path) {
    return call == SIM_SYNC ? error_new(ERR_IO, "could not sync %s", path) : NULL;
}

static void test_disks_fail_fill_and_rot(void **state UNUSED) {
    struct sim *sim = sim_new(1);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct env *env = sim_boot(machine);
    struct file *file = write_pieces(env);
    sim_set_disk_faults(machine, fail_syncs, NULL);
    assert_fails(file_sync(file), ERR_IO, "/synced");
    sim_set_disk_faults(machine, NULL, NULL);
    assert_ok(file_sync(file));
    assert_int_equal(read_pieces(env), WHOLE);

    sim_set_disk_size(machine, 2 * PIECE);
    assert_fails(file_write(file, 2 * PIECE, slice_of_text("x")), ERR_NO_SPACE, "/synced");
    uint8_t byte = 0;
    assert_true(sim_flip_bit(machine, "/synced", 9));
    assert_false(sim_flip_bit(machine, "/synced", 2 * PIECE * 8));
    assert_ok(file_read(file, 1, &byte, 1));
    assert_int_equal(byte, 3);
    file_close(file);

    sim_crash(machine, SIM_POWER_CUT);
    assert_int_equal(read_pieces(sim_boot(machine)), LOST);
    sim_free(sim);
}

struct slow_job {
    struct env *env;
    bool posted_task_ran, ran_during_sync, done;
};

static struct error *post_then_sync(void *arg) {
    struct slow_job *job = arg;
    env_post(job->env, set_flag, &job->posted_task_ran);
    TRY(env_sync_dir(job->env, "/"));
    job->ran_during_sync = job->posted_task_ran;
    return NULL;
}

static void job_done(void *arg, struct error *err) {
    assert_ok(err);
    ((struct slow_job *)arg)->done = true;
}

static void test_loops_run_while_a_job_syncs(void **state UNUSED) {
    struct sim *sim = sim_new(1);
    struct slow_job job = {.env = sim_boot(sim_add_machine(sim, "a", 1))};
    sim_delays(sim)->sync_us = 1000000;
    env_work(job.env, LANE_BACKGROUND, post_then_sync, job_done, &job);
    assert_true(sim_run_until(sim, &job.done, 100000));
    assert_true(job.ran_during_sync);
    sim_free(sim);
}

static struct error *sync_often(void *arg) {
    for (int i = 0; i < 20; i++) TRY(env_sync_dir(arg, "/"));
    return NULL;
}

static void sync_again(void *env, struct error *err) {
    assert_ok(err);
    env_work(env, LANE_FOREGROUND, sync_often, sync_again, env);
}

static void test_waiting_jobs_do_not_stretch_each_other(void **state UNUSED) {
    struct sim *sim = sim_new(1);
    struct env *env = sim_boot(sim_add_machine(sim, "a", 1));
    for (int i = 0; i < 8; i++) sync_again(env, NULL);
    sim_run_for(sim, 10);
    assert_true(sim_now_us(sim) < 200 * sim_delays(sim)->sync_us);
    sim_free(sim);
}

static void test_each_disk_has_its_own_size_and_fate(void **state UNUSED) {
    struct sim *sim = sim_new(1);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct sim_disk *disk = sim_add_disk(machine, "/d");
    struct env *env = sim_boot(machine);
    struct file *file = NULL, *other = write_pieces(env);
    assert_ptr_equal(sim_disk_at(machine, "/d/f"), disk);
    assert_ptr_not_equal(sim_disk_at(machine, "/data"), disk);
    sim_resize_disk(disk, 3);
    assert_ok(env_open(env, "/d/f", FILE_CREATE, &file));
    assert_fails(file_write(file, 0, slice_of_text("four")), ERR_NO_SPACE, "/d/f");
    assert_fails(env_rename(env, "/d/f", "/f"), ERR_IO, "cross-device");

    char byte = 0;
    sim_set_disk_state(disk, SIM_DISK_READ_ONLY);
    assert_ok(file_read(file, 0, &byte, 1));
    assert_fails(file_sync(file), ERR_IO, "read-only");
    sim_set_disk_state(disk, SIM_DISK_FAILED);
    assert_fails(file_read(file, 0, &byte, 1), ERR_IO, "/d/f");
    assert_ok(file_sync(other));

    struct arena arena CLEANUP(arena_release) = {0};
    struct sim_file *files = NULL;
    assert_int_equal(sim_list_files(machine, &arena, &files), 2);
    assert_string_equal(files[0].path, "/d/f");
    assert_true(sim_flip_bit(machine, "/synced", 17));
    sim_list_files(machine, &arena, &files);
    assert_true(files[1].rotten && files[1].rot_offset == 2 && !files[0].rotten);
    assert_ok(file_write(other, 2, slice_of_text("x")));
    sim_list_files(machine, &arena, &files);
    assert_false(files[1].rotten);
    sim_wipe_disk(disk);
    assert_fails(file_read(file, 0, &byte, 1), ERR_IO, "/d/f");
    assert_fails(env_make_dir(env, "/d/f"), ERR_NO_SPACE, "/d/f");
    sim_resize_disk(disk, KIB);
    assert_ok(env_make_dir(env, "/d/f"));
    assert_int_equal(sim_list_files(machine, &arena, &files), 1);
    file_close(file);
    file_close(other);
    sim_free(sim);
}

struct syncer {
    struct env *env;
    const char *path;
    bool returned;
};

static struct error *sync_path(void *arg) {
    struct syncer *syncer = arg;
    struct error *err = env_sync_dir(syncer->env, syncer->path);
    syncer->returned = true;
    return err;
}

static void expect_success(void *arg UNUSED, struct error *err) {
    assert_ok(err);
}

static void start_sync(struct sim *sim, struct syncer *syncer) {
    syncer->returned = false;
    env_work(syncer->env, LANE_BACKGROUND, sync_path, expect_success, syncer);
    sim_run_for(sim, 10000);
}

static void test_a_hung_call_holds_up_only_its_own_job(void **state UNUSED) {
    struct sim *sim = sim_new(1);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct sim_disk *disk = sim_add_disk(machine, "/d");
    struct env *env = sim_boot(machine);
    struct syncer first = {env, "/d", false}, second = first, sound = {env, "/", false};
    sim_set_disk_state(disk, SIM_DISK_HUNG);
    start_sync(sim, &first);
    start_sync(sim, &sound);
    assert_true(sound.returned && !first.returned);
    start_sync(sim, &second);
    start_sync(sim, &sound);
    assert_true(sound.returned && !first.returned && !second.returned);
    sim_set_disk_state(disk, SIM_DISK_SOUND);
    sim_run_for(sim, 10000);
    assert_true(first.returned && second.returned && sound.returned);

    sim_set_disk_state(disk, SIM_DISK_SYNCS_HANG);
    start_sync(sim, &first);
    assert_false(first.returned);
    sim_crash(machine, SIM_KILL);
    assert_true(first.returned);
    sim_free(sim);
}

static void test_a_machine_answers_only_to_its_new_name(void **state UNUSED) {
    struct pair pair;
    pair_start(&pair, 1);
    sim_set_host(pair.b, "c");
    assert_true(sim_run_until(pair.sim, &pair.client.closed, 100));
    pair.client.closed = false;
    peer_connect(&pair.client, pair.env_a, &server_address);
    assert_true(sim_run_until(pair.sim, &pair.client.closed, 100));
    peer_connect(&pair.client, pair.env_a, &(struct address){"c", 7050});
    ping(&pair);
    assert_int_equal(pair.client.received.size, 4);
    pair_stop(&pair);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_seed_replays),
        cmocka_unit_test(test_a_cut_holds_bytes_in_one_direction),
        cmocka_unit_test(test_a_kill_closes_streams_and_ports),
        cmocka_unit_test(test_a_power_cut_is_silent_until_the_machine_is_back),
        cmocka_unit_test(test_a_pause_stops_the_process_but_not_its_clocks),
        cmocka_unit_test(test_a_power_cut_keeps_what_was_synced_and_anything_of_the_rest),
        cmocka_unit_test(test_a_sealed_file_is_old_or_new_wherever_the_crash_strikes),
        cmocka_unit_test(test_disks_fail_fill_and_rot),
        cmocka_unit_test(test_loops_run_while_a_job_syncs),
        cmocka_unit_test(test_waiting_jobs_do_not_stretch_each_other),
        cmocka_unit_test(test_each_disk_has_its_own_size_and_fate),
        cmocka_unit_test(test_a_hung_call_holds_up_only_its_own_job),
        cmocka_unit_test(test_a_machine_answers_only_to_its_new_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
