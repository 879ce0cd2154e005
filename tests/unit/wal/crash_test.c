/* Random writes against a model. After a crash the log must equal the model at some point between
 * the last acknowledged write and the last started one; after damage, each group must equal the
 * model or admit that it is damaged. */
#include <inttypes.h>

#include "base/vec.h"
#include "tests/unit/test.h"
#include "tests/unit/wal/rig.h"

enum { GROUPS = 4, MAX_ENTRIES = 24 };

/* An entry's or a vote's contents all follow from one number. */
struct model_group {
    uint64_t incarnation; /* 0 if there is no such group. */
    uint64_t vote;
    struct wal_base base;
    uint64_t entries[MAX_ENTRIES];
    size_t entry_count;
};

struct model {
    struct model_group groups[GROUPS];
    uint64_t clock_ceiling;
};

struct run {
    struct rig rig;
    struct random *random;
    uint64_t seed;
    struct model model;
    VEC(struct model) history; /* After each record since the last start. */
    size_t acknowledged;       /* An index into history. */
    size_t acknowledged_on[GROUPS];
    bool troubled; /* The disk fills up now and then, and syncs fail. */
    uint64_t failed_syncs;
};

struct pending {
    struct run *run;
    int group;
    size_t position;
};

static struct wal_entry entry_from(struct run *run, uint64_t number, uint64_t index) {
    size_t size = number % 97 == 0 ? 40 * KIB : number % 5 == 0 ? 0 : number % 700;
    return (struct wal_entry){number % 1000, index, number, (uint8_t)number,
                              .payload.bytes = noise(&run->rig.arena, number, size)};
}

static struct id vote_from(uint64_t number) {
    struct id id = {{0}};
    store_u64(id.bytes + 8, number);
    return id;
}

static void acknowledge(void *arg, struct error *err) {
    const struct pending *pending = arg;
    struct run *run = pending->run;
    if (err && run->troubled) {
        assert_fails(err, ERR_IO, "could not sync");
        return;
    }
    assert_ok(err);
    assert_true(pending->position > run->acknowledged_on[pending->group]);
    run->acknowledged_on[pending->group] = pending->position;
    run->acknowledged = MAX(run->acknowledged, pending->position);
}

static size_t draw_entries(struct run *run, struct model_group *group, struct wal_entry *entries) {
    if (group->entry_count == MAX_ENTRIES || random_one_in(run->random, 8))
        group->entry_count = random_below(run->random, group->entry_count);
    size_t count = 1 + random_below(run->random, MIN(3, MAX_ENTRIES - group->entry_count));
    for (size_t i = 0; i < count; i++) {
        if (i > 0) VEC_PUSH(&run->history, run->model);
        uint64_t number = group->entries[group->entry_count++] = random_next(run->random);
        entries[i] = entry_from(run, number, group->base.index + group->entry_count);
    }
    return count;
}

static void write_something(struct run *run) {
    int which = (int)random_below(run->random, GROUPS);
    struct model_group *group = &run->model.groups[which];
    struct wal *wal = run->rig.wal;
    struct env *env = env_loop(run->rig.env, which);
    struct pending *pending = ARENA_NEW(&run->rig.arena, struct pending, 1);
    uint64_t choice = random_below(run->random, 40), number = random_next(run->random);
    if (choice > 1 && (!group->incarnation || random_one_in(run->random, 100)))
        *group = (struct model_group){.incarnation = group->incarnation + 1};
    struct wal_replica replica = {replica_of(which).group, group->incarnation};

    if (choice == 0) {
        run->model.clock_ceiling = MAX(run->model.clock_ceiling, number);
        wal_raise_clock_ceiling(wal, env, number, acknowledge, pending);
    } else if (choice == 1) {
        *group = (struct model_group){0};
        wal_remove(wal, env, replica, acknowledge, pending);
    } else if (choice < 8) {
        group->vote = number;
        wal_vote(wal, env, replica, number, vote_from(number), acknowledge, pending);
    } else if (choice < 14) {
        size_t gone = choice == 8 ? group->entry_count : number % (group->entry_count + 1);
        group->entry_count -= gone;
        memmove(group->entries, group->entries + gone, group->entry_count * sizeof(uint64_t));
        group->base =
            (struct wal_base){choice == 8 ? number % 50 : group->base.index + gone, number};
        (choice == 8 ? wal_reset : wal_release)(wal, env, replica, &group->base, acknowledge,
                                                pending);
    } else {
        struct wal_entry entries[3];
        size_t count = draw_entries(run, group, entries);
        wal_append(wal, env, replica, entries, count, acknowledge, pending);
    }
    *pending = (struct pending){run, which, run->history.count};
    VEC_PUSH(&run->history, run->model);
}

static struct error *fail_some_syncs(void *arg, enum sim_file_call call, const char *path) {
    struct run *run = arg;
    if (call != SIM_SYNC || !random_one_in(run->random, 40)) return NULL;
    run->failed_syncs++;
    return error_new(ERR_NO_SPACE, "could not sync %s", path);
}

static void vex(struct run *run) {
    struct sim_disk *disk = sim_disk_at(run->rig.machine, "/");
    if (random_one_in(run->random, 6))
        sim_resize_disk(disk, sim_disk_used(disk) +
                                  random_below(run->random, 2) * random_below(run->random, 100000));
    if (random_one_in(run->random, 10)) wal_be_thrifty(run->rig.wal, random_one_in(run->random, 2));
    if (random_one_in(run->random, 3)) wal_tend(run->rig.wal, run->rig.env);
    if (random_one_in(run->random, 10))
        wal_carry_forward(run->rig.wal, run->rig.env,
                          replica_of((int)random_below(run->random, GROUPS)).group);
}

static void write_for_a_while(struct run *run) {
    run->history.count = run->acknowledged = 0;
    memset(run->acknowledged_on, 0, sizeof run->acknowledged_on);
    VEC_PUSH(&run->history, run->model);
    for (uint64_t n = 1 + random_below(run->random, 60); n && sim_is_up(run->rig.machine); n--) {
        write_something(run);
        if (run->troubled) vex(run);
        if (random_one_in(run->random, 3)) sim_run_for(run->rig.sim, random_below(run->random, 4));
    }
}

static void read_entries(struct run *run, const struct wal_state *state, uint64_t *numbers) {
    if (state->entry_count == 0) return;
    struct wal_entries got;
    struct wal_range range = {state->replica.group, state->base.index + 1, UINT64_MAX, SIZE_MAX};
    assert_ok(rig_read(&run->rig, &range, &got));
    assert_int_equal(got.count, state->entry_count);
    for (size_t i = 0; i < got.count; i++) {
        const struct wal_summary *summary = &state->entries[i];
        const struct wal_entry *entry = &got.items[i];
        numbers[i] = entry->timestamp;
        struct wal_entry want = entry_from(run, numbers[i], range.first + i);
        assert_int_equal(entry->index, want.index);
        assert_true(entry->term == want.term && summary->term == want.term);
        assert_true(entry->kind == want.kind && summary->kind == want.kind);
        assert_int_equal(summary->size, want.payload.bytes.size);
        assert_slice_equal(entry->payload.bytes, want.payload.bytes);
    }
    wal_entries_release(&got);
}

static struct model_group observe(struct run *run, int which, enum wal_damage *damage) {
    struct wal_state state = {0};
    bool known = wal_state(run->rig.wal, replica_of(which).group, &run->rig.arena, &state);
    *damage = state.damage;
    if (!known || state.damage == WAL_LOST_STATE) return (struct model_group){0};
    struct model_group group = {state.replica.incarnation, state.term, state.base,
                                .entry_count = state.entry_count};
    assert_true(id_equal(state.voted_for, vote_from(group.vote)));

    assert_in_range(state.entry_count, 0, MAX_ENTRIES);
    read_entries(run, &state, group.entries);
    return group;
}

static bool same_state(const struct model_group *a, const struct model_group *b) {
    return a->incarnation == b->incarnation && a->vote == b->vote &&
           a->base.index == b->base.index && a->base.term == b->base.term;
}

static bool same_group(const struct model_group *a, const struct model_group *b) {
    return same_state(a, b) && a->entry_count == b->entry_count &&
           memcmp(a->entries, b->entries, a->entry_count * sizeof(uint64_t)) == 0;
}

/* Returns how many started records the crash has cost. */
static size_t adopt_recovered_state(struct run *run) {
    run->model.clock_ceiling = wal_clock_ceiling(run->rig.wal);
    assert_false(wal_lost_unknown(run->rig.wal));
    for (int i = 0; i < GROUPS; i++) {
        enum wal_damage damage;
        run->model.groups[i] = observe(run, i, &damage);
        if (damage) FAIL("seed %" PRIu64 ": a crash damaged group %d", run->seed, i);
    }
    for (size_t at = run->history.count; at-- > run->acknowledged;) {
        const struct model *past = &run->history.items[at];
        /* On a full disk, a ceiling may overtake the writes before it. */
        bool same = run->troubled ? past->clock_ceiling <= run->model.clock_ceiling
                                  : past->clock_ceiling == run->model.clock_ceiling;
        for (int i = 0; i < GROUPS; i++)
            same &= same_group(&past->groups[i], &run->model.groups[i]);
        if (same) return run->history.count - 1 - at;
    }
    FAIL("seed %" PRIu64 ": the log holds no prefix with every acknowledged write", run->seed);
}

static void run_start(struct run *run, uint64_t seed) {
    *run = (struct run){.seed = seed};
    rig_start(&run->rig, seed, (struct wal_options){.segment_size = 512 << seed % 7});
    run->random = sim_random(run->rig.sim);
}

static void run_stop(struct run *run) {
    VEC_RELEASE(&run->history);
    rig_stop(&run->rig);
}

static enum sim_crash draw_crash(struct run *run) {
    return random_one_in(run->random, 3) ? SIM_KILL : SIM_POWER_CUT;
}

/* Recovery may crash too. */
static void recover(struct run *run) {
    for (;;) {
        run->rig.env = sim_boot(run->rig.machine);
        sim_crash_at_file_call(run->rig.machine, draw_crash(run), random_below(run->random, 30));
        struct error *err = rig_boot(&run->rig);
        sim_crash_at_file_call(run->rig.machine, SIM_KILL, 0);
        if (!err) return;
        if (run->troubled && strstr(err->text, "could not sync")) {
            error_free(err);
            sim_crash(run->rig.machine, draw_crash(run));
        } else {
            assert_fails(err, ERR_IO, "crashed");
        }
    }
}

static void test_a_crash_leaves_a_prefix_with_every_acknowledged_write(void **state UNUSED) {
    uint64_t records_lost = 0, torn = 0, trimmed = 0;
    for (uint64_t seed = 0; seed < 120; seed++) {
        struct run run;
        run_start(&run, seed);
        for (int round = 0; round < 10; round++) {
            sim_crash_at_file_call(run.rig.machine, draw_crash(&run), random_below(run.random, 80));
            write_for_a_while(&run);
            trimmed += wal_status(run.rig.wal).segments_trimmed;
            sim_crash(run.rig.machine, draw_crash(&run));
            recover(&run);
            records_lost += adopt_recovered_state(&run);
        }
        torn += sim_counts(run.rig.sim)->writes_torn;
        run_stop(&run);
    }
    assert_true(records_lost > 100 && torn > 20 && trimmed > 100);
}

static void test_so_does_one_on_a_disk_that_fills_and_fails_to_sync(void **state UNUSED) {
    uint64_t failed_syncs = 0, shortages = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct run run;
        run_start(&run, seed);
        run.troubled = true;
        sim_set_disk_faults(run.rig.machine, fail_some_syncs, &run);
        for (int round = 0; round < 10; round++) {
            write_for_a_while(&run);
            shortages += wal_status(run.rig.wal).shortages;
            sim_crash(run.rig.machine, draw_crash(&run));
            recover(&run);
            adopt_recovered_state(&run);
        }
        failed_syncs += run.failed_syncs;
        run_stop(&run);
    }
    assert_true(failed_syncs > 100 && shortages > 100);
}

static void flip_a_bit(struct run *run) {
    struct names segments = rig_segments(&run->rig);
    size_t which = random_below(run->random, 2 * segments.count);
    const char *path = segments.items[MIN(which, segments.count - 1)];
    uint64_t bit = random_below(run->random, rig_file_size(&run->rig, path) * 8);
    assert_true(sim_flip_bit(run->rig.machine, path, bit));
}

static enum wal_damage check_after_damage(struct run *run, int which, bool lost_unknown) {
    enum wal_damage damage;
    const struct model_group *want = &run->model.groups[which];
    struct model_group got = observe(run, which, &damage);
    if (damage == WAL_LOST_STATE || (!got.incarnation && lost_unknown)) return damage;
    if (!(damage ? same_state : same_group)(&got, want))
        FAIL("seed %" PRIu64 ": group %d has changed, with damage %d", run->seed, which, damage);
    return damage;
}

static void rebuild(struct run *run, int which) {
    struct outcome outcome = {0};
    struct wal_state state;
    assert_true(wal_state(run->rig.wal, replica_of(which).group, &run->rig.arena, &state));
    struct model_group *group = &run->model.groups[which];
    *group = (struct model_group){state.replica.incarnation, .vote = 9, .base = {7, 8}};
    wal_vote(run->rig.wal, run->rig.env, state.replica, 9, vote_from(9), NULL, NULL);
    wal_reset(run->rig.wal, run->rig.env, state.replica, &group->base, rig_done, &outcome);
    assert_ok(rig_await(&run->rig, &outcome));
}

static void test_damage_is_admitted_until_a_reset(void **state UNUSED) {
    int seen[WAL_LOST_STATE + 1] = {0};
    for (uint64_t seed = 0; seed < 400; seed++) {
        struct run run;
        run_start(&run, seed);
        write_for_a_while(&run);
        sim_run_for(run.rig.sim, 1000);
        uint64_t lineage = wal_lineage(run.rig.wal);
        flip_a_bit(&run);
        rig_restart(&run.rig, SIM_KILL);
        bool lost_unknown = wal_lost_unknown(run.rig.wal);
        assert_int_equal(wal_lineage(run.rig.wal) != lineage, lost_unknown);
        lineage = wal_lineage(run.rig.wal);
        assert_true(lost_unknown || wal_clock_ceiling(run.rig.wal) == run.model.clock_ceiling);
        enum wal_damage damage[GROUPS];
        for (int i = 0; i < GROUPS; i++)
            seen[damage[i] = check_after_damage(&run, i, lost_unknown)]++;

        rig_restart(&run.rig, SIM_POWER_CUT);
        for (int i = 0; i < GROUPS; i++) {
            assert_int_equal(check_after_damage(&run, i, lost_unknown), damage[i]);
            if (damage[i]) rebuild(&run, i);
        }
        rig_restart(&run.rig, SIM_POWER_CUT);
        for (int i = 0; i < GROUPS; i++)
            assert_int_equal(check_after_damage(&run, i, lost_unknown), WAL_INTACT);
        assert_true(lineage && wal_lineage(run.rig.wal) == lineage);
        run_stop(&run);
    }
    assert_true(seen[WAL_LOST_ENTRIES] > 10 && seen[WAL_LOST_STATE] > 10);
    assert_true(seen[WAL_INTACT] > 4 * (seen[WAL_LOST_ENTRIES] + seen[WAL_LOST_STATE]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_crash_leaves_a_prefix_with_every_acknowledged_write),
        cmocka_unit_test(test_so_does_one_on_a_disk_that_fills_and_fails_to_sync),
        cmocka_unit_test(test_damage_is_admitted_until_a_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
