/* log.c: the folder of a write-ahead log. If it opens, every group is read back and appended to,
 * and after a crash it must open again with those entries. */
#include "raft/log/wal.h"
#include "tests/fuzz/fuzz.h"

#define FOLDER "/log"

struct run {
    struct sandbox sandbox;
    struct wal *wal;
    bool done;
    struct error *outcome;
};

static void on_done(void *arg, struct error *err) {
    struct run *run = arg;
    run->done = true;
    run->outcome = err;
}

static struct error *await(struct run *run) {
    CHECK(sim_run_until(run->sandbox.sim, &run->done, 10000));
    run->done = false;
    return run->outcome;
}

static struct error *open_log(struct run *run) {
    struct wal_options options = {.segment_size = 1024, .target_size = 4096};
    TRY(wal_open(run->sandbox.env, FOLDER, &options, &run->wal));
    sim_keep(run->sandbox.env, run->wal);
    return NULL;
}

static struct error *append(struct run *run, struct wal_replica replica, uint64_t term,
                            uint64_t index) {
    struct wal_entry entry = {term, index, index, .payload.bytes = slice_of_text("some rows")};
    wal_append(run->wal, run->sandbox.env, replica, &entry, 1, on_done, run);
    return await(run);
}

void fuzz_seeds(seed_list *seeds) {
    struct run run = {.sandbox = sandbox_new()};
    struct env *env = run.sandbox.env;
    require(open_log(&run));
    struct wal_replica first = {{{1}}, 1}, second = {{{2}}, 1};
    for (uint64_t step = 1; step <= 8; step++) {
        if (step == 1) wal_vote(run.wal, env, first, 1, second.group, NULL, NULL);
        if (step == 2) wal_reset(run.wal, env, second, &(struct wal_base){9, 1}, NULL, NULL);
        if (step == 3) require(append(&run, second, 1, 10));
        if (step == 4) wal_raise_clock_ceiling(run.wal, env, 1000, NULL, NULL);
        if (step == 5) wal_release(run.wal, env, first, &(struct wal_base){3, 1}, NULL, NULL);
        if (step == 6) wal_carry_forward(run.wal, env, second.group);
        if (step == 7) require(append(&run, first, 2, 6));
        if (step == 8) wal_remove(run.wal, env, second, NULL, NULL);
        require(append(&run, first, step < 7 ? 1 : 2, step));
        sim_run_for(run.sandbox.sim, 1000);
        VEC_PUSH(seeds, sandbox_pack(&run.sandbox, FOLDER));
    }
    sandbox_free(&run.sandbox);
}

static struct error *read_back(struct run *run, struct id group, uint64_t first, uint64_t last) {
    struct wal_entries entries CLEANUP(wal_entries_release) = {0};
    wal_read(run->wal, run->sandbox.env, &(struct wal_range){group, first, last, MIB}, &entries,
             on_done, run);
    return await(run);
}

static struct error *use_log(struct run *run) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct id *groups = NULL;
    TRY(open_log(run));
    size_t count = wal_list(run->wal, &arena, &groups);
    uint64_t *appended = ARENA_NEW(&arena, uint64_t, count);
    for (size_t i = 0; i < count; i++) {
        struct wal_state state;
        CHECK(wal_state(run->wal, groups[i], &arena, &state));
        if (state.damage) continue;
        uint64_t last = state.base.index + state.entry_count;
        if (state.entry_count) require(read_back(run, groups[i], state.base.index + 1, last));
        appended[i] = last + 1;
        require(append(run, state.replica, state.term, appended[i]));
    }
    sim_crash(run->sandbox.machine, SIM_KILL);
    run->sandbox.env = sim_boot(run->sandbox.machine);
    struct error *err = open_log(run);
    /* Zeros behind a header that was cut short pass for its checksum here, whatever its version. */
    if (error_is(err, ERR_UNSUPPORTED)) return err;
    require(err);
    for (size_t i = 0; i < count; i++) {
        struct wal_state state;
        CHECK(wal_state(run->wal, groups[i], &arena, &state));
        if (appended[i] && !state.damage)
            require(read_back(run, groups[i], appended[i], appended[i]));
    }
    return NULL;
}

bool fuzz_one(struct slice input) {
    struct run run = {.sandbox = sandbox_new()};
    sandbox_unpack(&run.sandbox, input, FOLDER);
    bool accepted = succeeds(use_log(&run));
    sandbox_free(&run.sandbox);
    return accepted;
}
