#include "tests/unit/trouble/rig.h"

#include <stdio.h>

#include "base/log.h"
#include "client/core/catalog.h"
#include "client/core/table_scan.h"
#include "master/state.h"

enum { CLIENT_TIMEOUT_MS = 30000 };

static const char *const mounts[MOUNT_COUNT] = {"/data0", "/data1", "/log"};

/* Servers */

void host_restart(struct host *host, enum sim_crash how) {
    struct rig *rig = host->rig;
    sim_crash(host->machine, how);
    struct env *env = sim_boot(host->machine);
    struct server_options options = {.dirs = mounts,
                                     .dir_count = host->dir_count,
                                     .log_dir = mounts[LOG],
                                     .listen = host->address,
                                     .masters = rig->addresses,
                                     .master_count = rig->options.masters,
                                     .memory_bytes = SERVER_MIN_MEMORY,
                                     .segment_bytes = 64 * KIB,
                                     .log_bytes = MIB,
                                     .reserve_bytes = RIG_RESERVE};
    if (host->address.host[0] == 'm') {
        assert_ok(master_start(env, &(struct master_options){.server = options}, &host->master));
        sim_keep(env, host->master);
        host->server = master_server(host->master);
    } else {
        struct tserver_options all = {.server = options, .flush_bytes = 512 * KIB};
        assert_ok(tserver_start(env, &all, &host->tserver));
        sim_keep(env, host->tserver);
        host->server = tserver_server(host->tserver);
    }
}

static void add_host(struct rig *rig, struct host *host, const char *role, size_t number) {
    *host = (struct host){.rig = rig, .address.port = 7050, .dir_count = *role == 'm' ? 1 : 2};
    snprintf(host->address.host, sizeof host->address.host, "%s%zu", role, number);
    host->machine = sim_add_machine(rig->sim, host->address.host, 1);
    for (size_t i = 0; i < MOUNT_COUNT; i++)
        host->disks[i] = rig->options.one_disk ? sim_disk_at(host->machine, "/")
                                               : sim_add_disk(host->machine, mounts[i]);
}

struct rig *rig_new(struct rig_options options) {
    log_set_level(getenv("PUKU_VERBOSE") ? LOG_DEBUG : LOG_NONE);
    options.seed += 100 * (int)strtol(getenv("PUKU_ROUND") ?: "0", NULL, 10);
    struct rig *rig = NEW(struct rig, options, .sim = sim_new((uint64_t)options.seed));
    struct column columns[] = {{.id = 0, .name = "k", .type = TYPE_INT64},
                               {.id = 1, .name = "v", .type = TYPE_INT64}};
    assert_ok(schema_new(columns, COUNT_OF(columns), 1, &rig->schema));
    for (size_t i = 0; i < options.masters; i++) {
        add_host(rig, &rig->masters[i], "master", i);
        rig->addresses[i] = rig->masters[i].address;
    }
    for (size_t i = 0; i < options.masters; i++) host_restart(&rig->masters[i], SIM_KILL);
    for (size_t i = 0; i < options.tservers; i++) {
        add_host(rig, &rig->tservers[i], "tserver", i);
        host_restart(&rig->tservers[i], SIM_KILL);
    }
    struct env *env = sim_boot(sim_add_machine(rig->sim, "client", 1));
    rig->client = client_new(env, rig->addresses, options.masters, CLIENT_TIMEOUT_MS);
    sim_keep(env, rig->client);
    sim_run_for(rig->sim, 3000);
    return rig;
}

static void on_done(void *arg, struct error *err) {
    struct rig *rig = arg;
    rig->done = true;
    rig->err = err;
}

static struct error *await_done(struct rig *rig) {
    assert_true(sim_run_until(rig->sim, &rig->done, 10 * (uint64_t)CLIENT_TIMEOUT_MS));
    rig->done = false;
    return rig->err;
}

void rig_free(struct rig *rig) {
    VEC_EACH (each, &rig->tables) {
        struct rig_table *table = *each;
        session_close(table->session, on_done, rig);
        assert_ok(await_done(rig));
        client_table_close(table->handle);
        VEC_RELEASE(&table->acknowledged);
        error_free(table->refusal);
        free(table);
    }
    VEC_RELEASE(&rig->tables);
    sim_free(rig->sim);
    schema_unref(rig->schema);
    free(rig);
}

/* Disks */

void host_fill(struct host *host, enum mount mount) {
    sim_resize_disk(host->disks[mount], sim_disk_used(host->disks[mount]));
}

void host_fill_all(struct host *host) {
    for (enum mount mount = 0; mount < MOUNT_COUNT; mount++) host_fill(host, mount);
}

void host_free_all(struct host *host) {
    for (size_t i = 0; i < MOUNT_COUNT; i++) sim_resize_disk(host->disks[i], 1024 * GIB);
}

enum disk_state host_disk_state(const struct host *host, enum mount mount) {
    struct disks *disks = host->server->disks;
    return disk_state(mount == LOG ? disks_log(disks) : disks_data(disks, mount));
}

enum disk_state host_reported_state(const struct host *host, enum mount mount) {
    const struct tserver_entry *entry =
        roster_find(&host->rig->masters[0].master->roster, host->server->id);
    assert_int_equal(entry->disk_count, host->dir_count + 1);
    const struct disk_report *report = &entry->disks[mount == LOG ? host->dir_count : mount];
    assert_int_equal(report->holds_log, mount == LOG);
    return (enum disk_state)report->state;
}

struct head_count host_count(const struct host *host, enum mount mount) {
    struct head_count count = {0};
    MAP_EACH (entry, &host->tserver->shards[0].replicas) {
        const struct replica *replica = entry->value;
        if (mount != LOG && replica->folder.dir != mount) continue;
        count.all++;
        count.failed += replica->failure != NULL;
        if (!replica_is_running(replica)) continue;
        count.running++;
        count.leading += raft_group_status(replica->group).role == RAFT_LEADER;
        count.rows += tablet_stats(replica->tablet).live_rows;
        count.unflushed_bytes += tablet_stats(replica->tablet).unflushed_bytes;
    }
    return count;
}

struct host *rig_busiest(struct rig *rig) {
    struct host *best = &rig->tservers[0];
    for (size_t i = 1; i < rig->options.tservers; i++)
        if (host_count(&rig->tservers[i], LOG).leading > host_count(best, LOG).leading)
            best = &rig->tservers[i];
    assert_true(host_count(best, LOG).leading > 0);
    return best;
}

struct host *rig_leading_master(struct rig *rig) {
    for (size_t i = 0; i < rig->options.masters; i++)
        if (catalog_group_leads(&rig->masters[i].master->group)) return &rig->masters[i];
    return NULL;
}

/* Tables */

struct error *rig_create(struct rig *rig, const char *name, int replicas) {
    static const uint32_t key[] = {0};
    static const struct hash_dimension hash = {{key, 1}, TABLETS, 0};
    struct client_table_definition definition = {.name = name,
                                                 .schema = rig->schema,
                                                 .partitioning = {&hash, .hash_count = 1},
                                                 .replicas = replicas};
    client_create_table(rig->client, &definition, (struct row_ops){0}, on_done, rig);
    return await_done(rig);
}

struct error *rig_drop(struct rig *rig, const char *name) {
    client_drop_table(rig->client, name, on_done, rig);
    return await_done(rig);
}

static void on_outcome(void *arg, const struct write_outcome *outcome) {
    struct rig_table *table = arg;
    table->acknowledged.items[outcome->tag] = !outcome->error;
    if (!table->refusal) table->refusal = error_copy(outcome->error);
}

static bool is_spread(const struct rig *rig) {
    bool spread = true;
    for (const struct host *host = rig->tservers; host < rig->tservers + rig->options.tservers;
         host++)
        spread &= host_count(host, DATA0).running > 0 && host_count(host, DATA1).running > 0;
    return spread;
}

/* Replicas that are made at the same moment may all choose one folder. */
static void create_spread(struct rig *rig, const char *name, int replicas) {
    for (int tries = 0; tries < 20; tries++) {
        assert_ok(rig_create(rig, name, replicas));
        sim_run_for(rig->sim, 1000);
        if (is_spread(rig)) return;
        assert_ok(rig_drop(rig, name));
        sim_run_for(rig->sim, 3000);
    }
    FAIL("seed %d: new replicas shun a folder", rig->options.seed);
}

struct rig_table *rig_new_table(struct rig *rig, const char *name, int replicas) {
    struct rig_table *table = NEW(struct rig_table, .rig = rig);
    create_spread(rig, name, replicas);
    client_table_open(rig->client, name, &table->handle, on_done, rig);
    assert_ok(await_done(rig));
    table->session = session_open(table->handle, on_outcome, table);
    VEC_PUSH(&rig->tables, table);
    return table;
}

static uint64_t value_of(uint64_t key) {
    return random_next(&(struct random){key});
}

void table_add(struct rig_table *table, size_t rows) {
    for (size_t i = 0; i < rows; i++) {
        uint64_t key = table->acknowledged.count, value = value_of(key);
        struct cell row[] = {cell_of(slice_of(&key, 8)), cell_of(slice_of(&value, 8))};
        VEC_PUSH(&table->acknowledged, false);
        assert_int_equal(session_add(table->session, OP_INSERT, row, key), SESSION_ADDED);
    }
}

struct error *table_flush(struct rig_table *table) {
    session_flush(table->session, on_done, table->rig);
    assert_ok(await_done(table->rig));
    struct error *refusal = table->refusal;
    table->refusal = NULL;
    return refusal;
}

struct error *table_write(struct rig_table *table, size_t rows) {
    table_add(table, rows);
    return table_flush(table);
}

static void tick_off(const struct rig_table *table, const struct reply_batch *batch, bool *seen) {
    for (size_t row = 0; row < batch->row_count; row++) {
        uint64_t key = load_u64(batch->columns[0].values.data + 8 * row);
        assert_true(key < table->acknowledged.count && !seen[key]);
        assert_true(load_u64(batch->columns[1].values.data + 8 * row) == value_of(key));
        seen[key] = true;
    }
}

void table_check(struct rig_table *table) {
    struct rig *rig = table->rig;
    bool *seen AUTO_FREE = xcalloc(table->acknowledged.count + 1, sizeof *seen);
    struct table_scan *scan = table_scan_open(
        table->handle, &(struct table_scan_spec){.columns = (size_t[]){0, 1}, .column_count = 2});
    for (;;) {
        struct reply_batch *batch = NULL;
        table_scan_next(scan, &batch, on_done, rig);
        assert_ok(error_wrap(await_done(rig), "seed %d", rig->options.seed));
        if (!batch) break;
        tick_off(table, batch, seen);
        reply_batch_free(batch);
    }
    table_scan_close(scan, on_done, rig);
    assert_ok(await_done(rig));
    for (size_t key = 0; key < table->acknowledged.count; key++)
        if (table->acknowledged.items[key] && !seen[key])
            FAIL("seed %d: row %zu is lost", rig->options.seed, key);
}
