#include "base/checksum.h"
#include "raft/log/record.h"
#include "tests/unit/test.h"
#include "tests/unit/wal/rig.h"

static struct wal_entry entry_of(struct rig *rig, uint64_t index, size_t size) {
    return (struct wal_entry){1, index, 100 + index, 7, {NULL, noise(&rig->arena, index, size)}};
}

static struct error *try_append(struct rig *rig, int group, uint64_t index, size_t size) {
    struct outcome outcome = {0};
    struct wal_entry entry = entry_of(rig, index, size);
    wal_append(rig->wal, rig->env, replica_of(group), &entry, 1, rig_done, &outcome);
    return rig_await(rig, &outcome);
}

static void append(struct rig *rig, int group, uint64_t first, uint64_t last, size_t size) {
    for (uint64_t index = first; index <= last; index++)
        assert_ok(try_append(rig, group, index, size));
}

static void release(struct rig *rig, int group, uint64_t index) {
    wal_release(rig->wal, rig->env, replica_of(group), &(struct wal_base){.index = index}, NULL,
                NULL);
    sim_run_for(rig->sim, 1000);
}

static struct wal_state state_of(struct rig *rig, int group) {
    struct wal_state state;
    assert_true(wal_state(rig->wal, replica_of(group).group, &rig->arena, &state));
    return state;
}

static struct wal_range range_of(int group, uint64_t first, uint64_t last, size_t max_bytes) {
    return (struct wal_range){replica_of(group).group, first, last, max_bytes};
}

static void test_writes_from_all_loops_share_one_sync(void **state UNUSED) {
    struct rig rig;
    struct outcome outcomes[30] = {0};
    rig_start(&rig, 1, (struct wal_options){0});
    uint64_t syncs = wal_status(rig.wal).syncs;
    for (int i = 0; i < 30; i++) {
        struct wal_entry entry = entry_of(&rig, 1, 100);
        wal_append(rig.wal, env_loop(rig.env, i), replica_of(i), &entry, 1, rig_done, &outcomes[i]);
    }
    sim_run_for(rig.sim, 1000);
    for (int i = 0; i < 30; i++) assert_true(outcomes[i].done && !outcomes[i].err);
    assert_int_equal(wal_status(rig.wal).syncs, syncs + 1);
    rig_stop(&rig);
}

static void test_reads_are_bounded(void **state UNUSED) {
    static const struct {
        uint64_t first, last;
        size_t max_bytes, count;
    } cases[] = {{1, 10, SIZE_MAX, 10}, {3, 4, SIZE_MAX, 2}, {1, 10, 300, 3},
                 {1, 10, 299, 2},       {10, 10, 0, 1},      {9, 99, SIZE_MAX, 2}};
    struct rig rig;
    struct wal_entries got;
    rig_start(&rig, 1, (struct wal_options){.segment_size = 600});
    append(&rig, 0, 1, 10, 100);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct wal_range range = range_of(0, cases[i].first, cases[i].last, cases[i].max_bytes);
        assert_ok(rig_read(&rig, &range, &got));
        assert_int_equal(got.count, cases[i].count);
        for (size_t j = 0; j < got.count; j++)
            assert_slice_equal(got.items[j].payload.bytes, noise(&rig.arena, range.first + j, 100));
        wal_entries_release(&got);
    }
    release(&rig, 0, 4);
    struct wal_range range = range_of(0, 4, 5, SIZE_MAX);
    assert_fails(rig_read(&rig, &range, &got), ERR_NOT_FOUND, "does not hold entry 4");
    rig_stop(&rig);
}

static void test_a_slow_read_keeps_its_segments(void **state UNUSED) {
    struct rig rig;
    struct outcome outcome = {0};
    struct wal_entries got;
    struct wal_range range = range_of(0, 1, 20, SIZE_MAX);
    rig_start(&rig, 1, (struct wal_options){.segment_size = 1000});
    append(&rig, 0, 1, 20, 500);
    sim_delays(rig.sim)->job_us = 1000000000;
    wal_read(rig.wal, rig.env, &range, &got, rig_done, &outcome);
    sim_delays(rig.sim)->job_us = 100;
    release(&rig, 0, 20);
    append(&rig, 0, 21, 40, 500);
    assert_false(outcome.done);
    assert_true(sim_run_until(rig.sim, &outcome.done, 100000000));
    assert_ok(outcome.err);
    assert_int_equal(got.count, 20);
    wal_entries_release(&got);
    sim_run_for(rig.sim, 1000);
    assert_true(wal_status(rig.wal).segments_trimmed >= 9);
    rig_stop(&rig);
}

static void test_the_largest_payload_survives(void **state UNUSED) {
    struct rig rig;
    struct wal_entries got;
    struct wal_range range = range_of(0, 1, 1, 0);
    rig_start(&rig, 1, (struct wal_options){0});
    append(&rig, 0, 1, 1, WAL_MAX_PAYLOAD);
    rig_restart(&rig, SIM_KILL);
    assert_ok(rig_read(&rig, &range, &got));
    assert_slice_equal(got.items[0].payload.bytes, noise(&rig.arena, 1, WAL_MAX_PAYLOAD));
    wal_entries_release(&got);
    rig_stop(&rig);
}

static void test_a_quiet_group_is_named_and_then_pins_nothing(void **state UNUSED) {
    struct rig rig;
    struct wal_pin *pins = NULL;
    struct id candidate = {{9}};
    rig_start(&rig, 1, (struct wal_options){.segment_size = 2000, .target_size = 10000});
    wal_vote(rig.wal, rig.env, replica_of(0), 5, candidate, NULL, NULL);
    append(&rig, 0, 1, 2, 100);
    append(&rig, 1, 1, 5, 500);
    assert_int_equal(wal_pins(rig.wal, &rig.arena, &pins), 0);
    append(&rig, 1, 6, 50, 500);
    append(&rig, 0, 3, 3, 100);
    release(&rig, 1, 49);
    assert_int_equal(wal_status(rig.wal).segments_trimmed, 0);
    assert_int_equal(wal_pins(rig.wal, &rig.arena, &pins), 1);
    assert_true(id_equal(pins[0].group, replica_of(0).group));
    assert_int_equal(pins[0].index, 2);

    release(&rig, 0, 2);
    assert_in_range(rig_segments(&rig).count, 1, 2);
    assert_int_equal(wal_pins(rig.wal, &rig.arena, &pins), 0);
    rig_restart(&rig, SIM_POWER_CUT);
    struct wal_state quiet = state_of(&rig, 0);
    assert_true(quiet.term == 5 && id_equal(quiet.voted_for, candidate));
    assert_true(!quiet.damage && quiet.base.index == 2 && quiet.entry_count == 1);
    rig_stop(&rig);
}

static struct error *fail_once(void *call_to_fail, enum sim_file_call call, const char *path) {
    if (*(int *)call_to_fail != (int)call) return NULL;
    *(int *)call_to_fail = -1;
    return error_new(ERR_IO, "%s is on a bad disk", path);
}

static void test_a_failure_is_final_and_a_restart_makes_sure(void **state UNUSED) {
    for (int call = SIM_WRITE; call <= SIM_SYNC; call++) {
        struct rig rig;
        int call_to_fail = call;
        rig_start(&rig, 1, (struct wal_options){0});
        append(&rig, 0, 1, 1, 100);
        sim_set_disk_faults(rig.machine, fail_once, &call_to_fail);
        assert_fails(try_append(&rig, 0, 2, 100), ERR_IO, "has failed");
        assert_fails(try_append(&rig, 1, 1, 100), ERR_IO, "bad disk");
        assert_true(wal_status(rig.wal).failed);

        /* After a failed sync the entry is only in the page cache. Once seen, it must stay. */
        rig_restart(&rig, SIM_KILL);
        size_t seen = state_of(&rig, 0).entry_count;
        assert_int_equal(seen, call == SIM_SYNC ? 2 : 1);
        rig_restart(&rig, SIM_POWER_CUT);
        assert_int_equal(state_of(&rig, 0).entry_count, seen);
        rig_stop(&rig);
    }
}

static void fill_disk(struct rig *rig) {
    sim_set_disk_size(rig->machine, sim_disk_used(sim_disk_at(rig->machine, "/")));
}

static bool has_room(struct rig *rig, size_t size) {
    size_t promised = 0;
    bool given = wal_promise(rig->wal, size, &promised);
    wal_settle(rig->wal, &promised);
    return given;
}

static void tend(struct rig *rig) {
    for (int tick = 0; tick < 2; tick++) {
        wal_tend(rig->wal, rig->env);
        sim_run_for(rig->sim, 250);
    }
}

static void test_a_full_disk_uses_the_reserve_and_then_waits(void **state UNUSED) {
    struct rig rig;
    struct outcome outcome = {0};
    rig_start(&rig, 1, (struct wal_options){.segment_size = 10000, .reserve_size = 100000});
    fill_disk(&rig);
    uint64_t last = 0;
    while (has_room(&rig, 5000)) assert_ok(try_append(&rig, 0, ++last, 5000));
    assert_in_range(last, 15, 20);
    assert_fails(wal_trouble(rig.wal), ERR_NO_SPACE, RIG_DIR " is full");
    assert_true(has_room(&rig, 100));

    struct wal_entry entry = entry_of(&rig, ++last, 200000);
    wal_append(rig.wal, rig.env, replica_of(0), &entry, 1, rig_done, &outcome);
    wal_vote(rig.wal, rig.env, replica_of(0), 7, (struct id){{1}}, NULL, NULL);
    tend(&rig);
    assert_true(!outcome.done && wal_status(rig.wal).waiting_ms == 500);
    sim_set_disk_size(rig.machine, GIB);
    tend(&rig);
    assert_true(outcome.done && !outcome.err);
    assert_ok(wal_trouble(rig.wal));
    rig_restart(&rig, SIM_POWER_CUT);
    assert_true(state_of(&rig, 0).entry_count == last && state_of(&rig, 0).term == 7);
    rig_stop(&rig);
}

static void test_a_tight_log_promises_only_what_it_holds(void **state UNUSED) {
    struct rig rig;
    size_t promised = 0;
    rig_start(&rig, 1, (struct wal_options){.reserve_size = 100000});
    assert_true(has_room(&rig, 500000));
    sim_set_disk_size(rig.machine, 10 * MIB);
    rig_restart(&rig, SIM_KILL);
    while (wal_promise(rig.wal, 10000, &promised)) assert_true(promised <= 100000);
    wal_settle(rig.wal, &promised);
    assert_false(has_room(&rig, 500000));
    tend(&rig);
    assert_true(has_room(&rig, 500000));
    fill_disk(&rig);
    append(&rig, 0, 1, 1, 500000);
    rig_stop(&rig);
}

static void test_ceilings_and_restarts_need_no_space(void **state UNUSED) {
    struct rig rig;
    struct outcome outcome = {0};
    rig_start(&rig, 1, (struct wal_options){.segment_size = 1000, .reserve_size = 10000});
    fill_disk(&rig);
    append(&rig, 0, 1, 1, 4000);
    for (uint64_t ceiling = 1; ceiling <= 1000; ceiling++) {
        wal_raise_clock_ceiling(rig.wal, rig.env, ceiling, rig_done, &outcome);
        assert_ok(rig_await(&rig, &outcome));
        if (ceiling % 10) continue;
        rig_restart(&rig, SIM_POWER_CUT);
        fill_disk(&rig);
        assert_int_equal(wal_clock_ceiling(rig.wal), ceiling);
    }
    assert_true(has_room(&rig, 4000));
    append(&rig, 0, 2, 2, 4000);
    rig_stop(&rig);
}

/* One bad sector takes the last batch and its mark, and so looks like a write that was torn. */
static void test_the_loss_of_the_last_batch_is_noticed(void **state UNUSED) {
    for (int whole_file = 0; whole_file < 2; whole_file++) {
        struct rig rig;
        struct file *file = NULL;
        rig_start(&rig, 1, (struct wal_options){0});
        append(&rig, 0, 1, 2, 100);
        uint64_t last_batch = wal_status(rig.wal).size - 2 * (uint64_t)RECORD_HEADER_SIZE - 100;
        tend(&rig);
        assert_ok(env_open(rig.env, rig_segments(&rig).items[0], FILE_WRITE, &file));
        assert_ok(file_write(file, last_batch, noise(&rig.arena, 1, 512)));
        assert_ok(file_sync(file));
        file_close(file);
        if (whole_file) assert_ok(env_remove(rig.env, rig_segments(&rig).items[0]));
        rig_restart(&rig, SIM_KILL);
        assert_true(wal_lost_unknown(rig.wal));
        rig_restart(&rig, SIM_POWER_CUT);
        assert_false(wal_lost_unknown(rig.wal));
        if (!whole_file) assert_int_equal(state_of(&rig, 0).damage, WAL_LOST_STATE);
        rig_stop(&rig);
    }
}

static void test_a_stalled_disk_shows(void **state UNUSED) {
    struct rig rig;
    rig_start(&rig, 1, (struct wal_options){0});
    sim_delays(rig.sim)->job_us = 1000000000;
    wal_raise_clock_ceiling(rig.wal, rig.env, 5, NULL, NULL);
    sim_run_for(rig.sim, 300);
    assert_int_equal(wal_status(rig.wal).waiting_ms, 300);
    sim_run_for(rig.sim, 100000000);
    assert_int_equal(wal_status(rig.wal).waiting_ms, 0);
    rig_stop(&rig);
}

/* Groups 0, 1 and 2 write an entry each, then 1 and 2 another; each is a batch with its mark. */
static void test_damage_is_confined(void **state UNUSED) {
    enum { FIRST = FILE_HEADER_SIZE + RECORD_HEADER_SIZE, BATCH = 2 * RECORD_HEADER_SIZE + 100 };
    static const struct {
        const char *name;
        size_t byte;
        bool older_segment;
        enum wal_damage damage[3];
    } cases[] = {
        {"file header", 3, false, {0}},
        {"payload", FIRST + BATCH + 90, false, {0, WAL_LOST_ENTRIES, 0}},
        {"last payload", FIRST + 4 * BATCH + 90, false, {0, 0, WAL_LOST_ENTRIES}},
        {"header", FIRST + BATCH + 20, false, {0, WAL_LOST_STATE, 0}},
        {"a group's last header", FIRST + 3 * BATCH + 20, false, {0, WAL_LOST_STATE, 0}},
        {"mark", FIRST + 3 * BATCH - 20, false, {0}},
        {"older header", FIRST + BATCH + 20, true, {0, 0, 0}},
        {"older last header", FIRST + 3 * BATCH + 20, true, {0, WAL_LOST_ENTRIES, 0}},
        {"last mark", FIRST + 5 * BATCH - 20, false, {0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig rig;
        rig_start(&rig, i, (struct wal_options){0});
        for (int write = 0; write < 5; write++)
            assert_ok(try_append(&rig, write < 3 ? write : write - 2, write < 3 ? 1 : 2, 100));
        if (cases[i].older_segment) rig_restart(&rig, SIM_KILL);
        if (cases[i].older_segment) release(&rig, 1, 1);
        assert_true(sim_flip_bit(rig.machine, rig_segments(&rig).items[0], cases[i].byte * 8));
        rig_restart(&rig, SIM_KILL);
        for (int group = 0; group < 3; group++)
            if (state_of(&rig, group).damage != cases[i].damage[group])
                FAIL("%s: group %d has damage %d", cases[i].name, group,
                     state_of(&rig, group).damage);
        rig_stop(&rig);
    }
}

static void test_rot_is_not_read_back(void **state UNUSED) {
    struct rig rig;
    struct wal_entries got;
    struct wal_range range = range_of(0, 1, 2, SIZE_MAX);
    rig_start(&rig, 1, (struct wal_options){0});
    append(&rig, 0, 1, 2, 1000);
    assert_true(sim_flip_bit(rig.machine, rig_segments(&rig).items[0], 2000 * 8));
    assert_fails(rig_read(&rig, &range, &got), ERR_CORRUPT, "could not read entry 2");
    assert_int_equal(got.count, 0);
    rig_stop(&rig);
}

static void test_a_missing_segment_is_damage(void **state UNUSED) {
    for (size_t missing = 0; missing < 3; missing++) {
        struct rig rig;
        rig_start(&rig, 1, (struct wal_options){.segment_size = 1000});
        append(&rig, 0, 1, 3, 1000);
        assert_int_equal(rig_segments(&rig).count, 3);
        assert_ok(env_remove(rig.env, rig_segments(&rig).items[missing]));
        rig_restart(&rig, SIM_KILL);
        assert_int_equal(state_of(&rig, 0).damage, missing < 2 ? WAL_LOST_ENTRIES : WAL_LOST_STATE);
        assert_int_equal(wal_lost_unknown(rig.wal), missing == 2);
        rig_stop(&rig);
    }
}

static void test_a_later_format_is_refused(void **state UNUSED) {
    struct rig rig;
    struct file *file = NULL;
    uint8_t header[FILE_HEADER_SIZE] = "PUKU.WAL\2";
    store_u64(header + 12, checksum(slice_of(header, 12)));
    rig_start(&rig, 1, (struct wal_options){0});
    assert_ok(env_open(rig.env, rig_segments(&rig).items[0], FILE_WRITE, &file));
    assert_ok(file_write(file, 0, slice_of(header, sizeof header)));
    file_close(file);
    sim_crash(rig.machine, SIM_KILL);
    assert_fails(rig_boot(&rig), ERR_UNSUPPORTED, "format version 2");
    rig_stop(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_writes_from_all_loops_share_one_sync),
        cmocka_unit_test(test_reads_are_bounded),
        cmocka_unit_test(test_a_slow_read_keeps_its_segments),
        cmocka_unit_test(test_the_largest_payload_survives),
        cmocka_unit_test(test_a_quiet_group_is_named_and_then_pins_nothing),
        cmocka_unit_test(test_a_failure_is_final_and_a_restart_makes_sure),
        cmocka_unit_test(test_a_full_disk_uses_the_reserve_and_then_waits),
        cmocka_unit_test(test_a_tight_log_promises_only_what_it_holds),
        cmocka_unit_test(test_ceilings_and_restarts_need_no_space),
        cmocka_unit_test(test_the_loss_of_the_last_batch_is_noticed),
        cmocka_unit_test(test_a_stalled_disk_shows),
        cmocka_unit_test(test_damage_is_confined),
        cmocka_unit_test(test_rot_is_not_read_back),
        cmocka_unit_test(test_a_missing_segment_is_damage),
        cmocka_unit_test(test_a_later_format_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
