#include "tests/unit/wal/rig.h"

#include "base/log.h"
#include "tests/unit/test.h"

void rig_start(struct rig *rig, uint64_t seed, struct wal_options options) {
    log_set_level(LOG_NONE);
    *rig = (struct rig){.sim = sim_new(seed), .options = options};
    rig->machine = sim_add_machine(rig->sim, "server", 3);
    assert_ok(rig_boot(rig));
}

void rig_stop(struct rig *rig) {
    sim_free(rig->sim);
    arena_release(&rig->arena);
}

struct error *rig_boot(struct rig *rig) {
    if (!sim_is_up(rig->machine)) rig->env = sim_boot(rig->machine);
    TRY(wal_open(rig->env, RIG_DIR, &rig->options, &rig->wal));
    sim_keep(rig->env, rig->wal);
    return NULL;
}

void rig_restart(struct rig *rig, enum sim_crash how) {
    sim_crash(rig->machine, how);
    assert_ok(rig_boot(rig));
}

void rig_done(void *outcome, struct error *err) {
    *(struct outcome *)outcome = (struct outcome){true, err};
}

struct error *rig_await(struct rig *rig, struct outcome *outcome) {
    assert_false(outcome->done);
    assert_true(sim_run_until(rig->sim, &outcome->done, 10000));
    outcome->done = false;
    return outcome->err;
}

struct error *rig_read(struct rig *rig, const struct wal_range *range, struct wal_entries *out) {
    struct outcome outcome = {0};
    wal_read(rig->wal, rig->env, range, out, rig_done, &outcome);
    return rig_await(rig, &outcome);
}

struct names rig_segments(struct rig *rig) {
    struct names names = {0};
    assert_ok(env_list_dir(rig->env, RIG_DIR, &rig->arena, &names));
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++)
        if (strstr(names.items[i], ".wal"))
            names.items[count++] = arena_format(&rig->arena, RIG_DIR "/%s", names.items[i]);
    return (struct names){names.items, count};
}

uint64_t rig_file_size(struct rig *rig, const char *path) {
    struct file *file = NULL;
    uint64_t size = 0;
    assert_ok(env_open(rig->env, path, FILE_READ, &file));
    assert_ok(file_size(file, &size));
    file_close(file);
    return size;
}

struct wal_replica replica_of(int number) {
    return (struct wal_replica){.group = {{(uint8_t)(number + 1)}}, .incarnation = 1};
}

struct slice noise(struct arena *arena, uint64_t seed, size_t size) {
    struct random random = {seed};
    uint8_t *bytes = arena_alloc(arena, size + 8);
    for (size_t at = 0; at < size; at += 8) store_u64(bytes + at, random_next(&random));
    return slice_of(bytes, size);
}
