#include "tests/unit/mending/rig.h"

#include "base/log.h"
#include "client/core/admin.h"
#include "client/core/catalog.h"
#include "client/core/table_scan.h"
#include "master/master.h"
#include "model/key.h"
#include "tserver/replica.h"

enum { PORT = 7050, TIMEOUT_MS = 30000 };

static const struct address master_address = {"master", PORT};
static const char *const dirs[] = {"/data"};

static void on_done(void *arg, struct error *err) {
    struct rig *rig = arg;
    rig->done = true;
    rig->err = err;
}

static struct error *await(struct rig *rig) {
    assert_true(sim_run_until(rig->sim, &rig->done, (uint64_t)3 * TIMEOUT_MS));
    rig->done = false;
    return rig->err;
}

/* Servers */

void rig_boot(struct node *node) {
    struct env *env = sim_boot(node->machine);
    assert_ok(tserver_start(env, &node->options, &node->tserver));
    sim_keep(env, node->tserver);
}

void rig_restart(struct node *node, enum sim_crash how) {
    sim_crash(node->machine, how);
    rig_boot(node);
}

void rig_restart_master(struct rig *rig) {
    struct master_options options = {{dirs, 1, .listen = master_address},
                                     .grace_ms = rig->grace_ms,
                                     .scrub_interval_ms = rig->master_scrub_ms};
    struct master *master;
    sim_crash(rig->master, SIM_POWER_CUT);
    struct env *env = sim_boot(rig->master);
    assert_ok(master_start(env, &options, &master));
    sim_keep(env, master);
}

static void add_node(struct rig *rig, struct tserver_options options) {
    struct node *node = &rig->nodes[rig->node_count];
    options.server.dirs = dirs;
    options.server.dir_count = options.server.master_count = 1;
    options.server.masters = &master_address;
    options.server.listen = (struct address){{'t', (char)('0' + rig->node_count++)}, PORT};
    *node =
        (struct node){sim_add_machine(rig->sim, options.server.listen.host, 2), .options = options};
    if (options.server.log_dir) sim_add_disk(node->machine, options.server.log_dir);
    rig_boot(node);
}

/* The table */

static void on_outcome(void *arg, const struct write_outcome *outcome) {
    struct rig *rig = arg;
    if (!outcome->error) {
        assert_true(outcome->timestamp >= rig->timestamp);
        rig->timestamp = outcome->timestamp;
        rig->versions[outcome->tag]++;
    } else if (!rig->write_err) {
        rig->write_err = error_copy(outcome->error);
    }
}

static void create_table(struct rig *rig, int replicas) {
    struct column columns[] = {{.id = 0, .name = "k", .type = TYPE_INT64},
                               {.id = 1, .name = "v", .type = TYPE_BINARY}};
    struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new(columns, 2, 1, &schema));
    struct client_table_definition definition = {
        "t", .schema = schema, .partitioning.range = {(uint32_t[]){0}, 1}, .replicas = replicas};
    client_create_table(rig->client, &definition, (struct row_ops){0}, on_done, rig);
    assert_ok(await(rig));
    client_table_open(rig->client, "t", &rig->table, on_done, rig);
    assert_ok(await(rig));
    struct locations locations;
    client_table_locations(rig->table, &rig->arena, &locations, on_done, rig);
    assert_ok(await(rig));
    rig->tablet = locations.tablets->id;
    rig->session = session_open(rig->table, on_outcome, rig);
}

struct rig *rig_new(uint64_t seed, size_t nodes, int replicas, struct tserver_options options,
                    uint64_t grace_ms) {
    struct rig *rig = NEW(struct rig, sim_new(seed), .grace_ms = grace_ms);
    log_set_level(getenv("PUKU_LOG") ? LOG_INFO : LOG_NONE);
    rig->master = sim_add_machine(rig->sim, master_address.host, 1);
    rig_restart_master(rig);
    while (rig->node_count < nodes) add_node(rig, options);
    sim_run_for(rig->sim, 2000);
    rig->env = sim_boot(sim_add_machine(rig->sim, "client", 1));
    sim_keep(rig->env, rig);
    rig->pool = (struct rpc_pool){.env = rig->env, .user = "operator"};
    rig->client = client_new(rig->env, &master_address, 1, TIMEOUT_MS);
    create_table(rig, replicas);
    RUN_UNTIL(rig, 5000, rig_is_whole(rig, (size_t)replicas));
    return rig;
}

void rig_free(struct rig *rig) {
    arena_release(&rig->arena);
    sim_free(rig->sim);
}

struct answer {
    struct rig *rig;
    const struct rpc_method *method;
    void **reply;
};

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct answer *answer = arg;
    struct arena *arena = &answer->rig->arena;
    if (!err && answer->reply)
        assert_ok(pb_decode(answer->method->reply,
                            arena_copy(arena, blob_whole(reply->frame).bytes), arena,
                            answer->reply));
    on_done(answer->rig, err);
}

struct error *rig_call(struct rig *rig, const struct node *node, const struct rpc_method *method,
                       const void *request, void *reply) {
    struct answer answer = {rig, method, reply};
    const struct address *address = node ? &node->options.server.listen : &master_address;
    for (int tries = 1;; tries++) {
        rpc_channel_call(rpc_pool_get(&rig->pool, address), method, request,
                         (struct rpc_options){.timeout_ms = TIMEOUT_MS}, on_reply, &answer);
        struct error *err = await(rig);
        bool passes = error_is(err, ERR_NETWORK) || error_is(err, ERR_UNAVAILABLE) ||
                      error_is(err, ERR_NOT_LEADER) || error_is(err, ERR_BUSY);
        if (!passes || tries == 50) return err;
        error_free(err);
        sim_run_for(rig->sim, 200);
    }
}

/* Rows */

static void make_value(size_t key, uint8_t version, uint8_t out[VALUE_BYTES]) {
    struct random random = {key << 8 | version};
    for (size_t i = 0; i < VALUE_BYTES; i += 8) store_u64(out + i, random_next(&random));
    out[0] = version;
}

struct error *rig_write(struct rig *rig, size_t first, size_t count) {
    for (uint64_t key = first; key < first + count; key++) {
        uint8_t value[VALUE_BYTES];
        make_value(key, rig->versions[key] + 1, value);
        struct cell row[] = {cell_of(slice_of(&key, 8)), cell_of(slice_of(value, VALUE_BYTES))};
        assert_int_equal(session_add(rig->session, OP_UPSERT, row, key), SESSION_ADDED);
    }
    rig->write_err = NULL;
    session_flush(rig->session, on_done, rig);
    assert_ok(await(rig));
    return rig->write_err;
}

static void take_rows(const struct reply_batch *batch, uint8_t *found) {
    for (size_t i = 0; i < batch->row_count; i++) {
        uint64_t key = load_u64(reply_batch_cell(batch, 0, i).data);
        struct slice value = cell_value(reply_batch_cell(batch, 1, i));
        uint8_t expected[VALUE_BYTES];
        assert_true(key < MAX_KEYS && found[key] == 0 && value.size == VALUE_BYTES);
        found[key] = value.data[0];
        make_value(key, found[key], expected);
        assert_memory_equal(value.data, expected, VALUE_BYTES);
    }
}

static struct slice encode_key(uint64_t key, uint8_t out[8]) {
    store_u64(out, __builtin_bswap64(key ^ (uint64_t)1 << 63));
    return slice_of(out, 8);
}

struct error *rig_read(struct rig *rig, size_t first, size_t count, uint8_t *found) {
    uint8_t lower[8], upper[8];
    struct table_scan_spec spec = {
        (size_t[]){0, 1}, 2, .keys = {encode_key(first, lower), encode_key(first + count, upper)},
        .batch_bytes = 8 * MIB};
    if (rig->scans_in_order) {
        spec.mode = TABLE_SCAN_SNAPSHOT_NOW;
        spec.ordered = true;
        spec.batch_bytes = 20 * KIB;
    }
    struct table_scan *scan = table_scan_open(rig->table, &spec);
    struct error *err = NULL;
    memset(found, 0, MAX_KEYS);
    for (bool more = true; more;) {
        struct reply_batch *batch = NULL;
        table_scan_next(scan, &batch, on_done, rig);
        err = await(rig);
        more = batch;
        if (batch) take_rows(batch, found);
        reply_batch_free(batch);
    }
    table_scan_close(scan, on_done, rig);
    assert_ok(await(rig));
    return err;
}

void rig_assert_rows(struct rig *rig) {
    uint8_t found[MAX_KEYS];
    assert_ok(rig_read(rig, 0, MAX_KEYS, found));
    for (size_t key = 0; key < MAX_KEYS; key++)
        if (found[key] != rig->versions[key])
            FAIL("row %zu has version %d, not %d", key, found[key], rig->versions[key]);
}

/* Replicas */

const struct replica *rig_replica(const struct rig *rig, const struct node *node) {
    if (!sim_is_up(node->machine)) return NULL;
    return map_get(&shard_of(node->tserver, rig->tablet)->replicas, id_slice(&rig->tablet));
}

void rig_maintain(struct rig *rig, const struct node *node, const struct rpc_method *method) {
    Puku__TabletRequest request = PUKU__TABLET_REQUEST__INIT;
    request.tablet_id = pb_id(&rig->tablet);
    assert_ok(rig_call(rig, node, method, &request, NULL));
}

void rig_flush(struct rig *rig) {
    sim_run_for(rig->sim, 100);
    for (const struct node *node = rig->nodes; node < rig->nodes + rig->node_count; node++)
        if (rig_replica(rig, node) && replica_is_running(rig_replica(rig, node)))
            rig_maintain(rig, node, &RPC_FLUSH);
}

static struct node *find_leader(struct rig *rig) {
    struct node *leader = NULL;
    uint64_t term = 0;
    for (struct node *node = rig->nodes; node < rig->nodes + rig->node_count; node++) {
        const struct replica *replica = rig_replica(rig, node);
        if (!replica || !replica_is_running(replica)) continue;
        struct raft_status status = raft_group_status(replica->group);
        if (!status.ready || status.term < term) continue;
        leader = node;
        term = status.term;
    }
    return leader;
}

struct node *rig_leader(struct rig *rig) {
    RUN_UNTIL(rig, 20000, find_leader(rig));
    return find_leader(rig);
}

struct node *rig_follower(struct rig *rig, size_t nth) {
    const struct node *leader = rig_leader(rig);
    for (struct node *node = rig->nodes; node < rig->nodes + rig->node_count; node++)
        if (node != leader && rig_replica(rig, node) && nth-- == 0) return node;
    FAIL("there are too few followers");
}

bool rig_is_whole(struct rig *rig, size_t replicas) {
    const struct node *leader = find_leader(rig);
    if (!leader) return false;
    struct raft_status led = raft_group_status(rig_replica(rig, leader)->group);
    size_t held = 0;
    for (const struct node *node = rig->nodes; node < rig->nodes + rig->node_count; node++) {
        const struct replica *replica = rig_replica(rig, node);
        if (!replica) continue;
        if (!replica_is_running(replica) || replica->damage ||
            !raft_members_match(led.members, node->tserver->server->id, replica->folder.joined) ||
            raft_group_status(replica->group).applied_index != led.last_index)
            return false;
        held++;
    }
    return held == replicas && led.members->count == replicas &&
           raft_members_voters(led.members) == replicas;
}

/* Files */

size_t rig_files(struct rig *rig, const struct node *node, const char *text,
                 struct sim_file **out) {
    struct sim_file *files;
    size_t listed = sim_list_files(node->machine, &rig->arena, &files), count = 0;
    for (size_t i = 0; i < listed; i++)
        if (strstr(files[i].path, text)) files[count++] = files[i];
    if (out) *out = files;
    return count;
}

void rig_damage(struct rig *rig, const struct node *node, const char *text, unsigned percent) {
    struct sim_file *files;
    assert_true(rig_files(rig, node, text, &files) > 0);
    assert_true(sim_flip_bit(node->machine, files->path, files->size * percent / 100 * 8));
}
