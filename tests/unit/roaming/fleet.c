#include "tests/unit/roaming/fleet.h"

#include <stdio.h>

#include "base/log.h"
#include "client/core/catalog.h"
#include "client/core/question.h"
#include "master/master.h"
#include "rpc/admin.h"
#include "server/cluster.h"
#include "server/members.h"

enum { TIMEOUT_MS = 30000, STEP_MS = 100, ROWS_PER_WRITE = 32 };

/* Servers */

static size_t parse_list(struct fleet *fleet, const char *list, const struct address **out) {
    struct address *parsed AUTO_FREE = NULL;
    size_t count = 0;
    if (list[0]) assert_ok(address_parse_list(list, PORT, &parsed, &count));
    struct address *kept = ARENA_NEW(&fleet->arena, struct address, count);
    copy_bytes(kept, parsed, count * sizeof *kept);
    *out = kept;
    return count;
}

static void on_refused(void *arg, struct error *err) {
    struct node *node = arg;
    snprintf(node->refusal, sizeof node->refusal, "%s", err->text);
    error_free(err);
    sim_crash(node->machine, SIM_KILL);
}

static struct error *start(struct fleet *fleet, struct node *node) {
    const char **dirs = ARENA_NEW(&fleet->arena, const char *, 2);
    size_t dir_count = 0;
    if (node->first_dir) dirs[dir_count++] = node->first_dir;
    dirs[dir_count++] = node->dir;
    struct server_options options = {.dirs = dirs,
                                     .dir_count = dir_count,
                                     .listen = node->address,
                                     .memory_bytes = 64 * MIB,
                                     .levels = node->levels,
                                     .refused = on_refused,
                                     .refused_arg = node,
                                     .timing.copy_hold_ms = 1000,
                                     .segment_bytes = 4 * KIB,
                                     .log_bytes = 16 * KIB};
    options.master_count = parse_list(fleet, node->list, &options.masters);
    node->refusal[0] = '\0';
    struct env *env = sim_boot(node->machine);
    if (node < fleet->masters + MAX_MASTERS) {
        struct master_options own = {options, .checkpoint_entries = 8, .lake = fleet->lake};
        TRY(master_start(env, &own, &node->master));
        node->server = master_server(node->master);
        sim_keep(env, node->master);
        return NULL;
    }
    struct tserver *tserver;
    TRY(tserver_start(env, &(struct tserver_options){.server = options}, &tserver));
    node->server = tserver_server(tserver);
    sim_keep(env, tserver);
    return NULL;
}

struct error *fleet_try_boot(struct fleet *fleet, struct node *node) {
    struct error *err = start(fleet, node);
    if (err) sim_crash(node->machine, SIM_KILL);
    return err;
}

void fleet_boot(struct fleet *fleet, struct node *node, const char *list) {
    if (list) node->list = list;
    assert_ok(fleet_try_boot(fleet, node));
}

void fleet_wipe(struct fleet *fleet, struct node *node) {
    sim_crash(node->machine, SIM_KILL);
    node->dir = arena_format(&fleet->arena, "%s+", node->dir);
}

void fleet_move(struct node *node, const char *host) {
    sim_crash(node->machine, SIM_KILL);
    sim_set_host(node->machine, host);
    snprintf(node->address.host, sizeof node->address.host, "%s", host);
}

static void add_nodes(struct fleet *fleet, struct node *nodes, size_t count, char letter,
                      const char *list) {
    for (size_t i = 0; i < count; i++) {
        nodes[i] = (struct node){
            .address = {{letter, (char)('0' + i)}, PORT}, .dir = "/data", .list = list};
        nodes[i].machine = sim_add_machine(fleet->sim, nodes[i].address.host, 2);
    }
}

struct fleet *fleet_new(uint64_t seed, size_t masters, size_t tservers) {
    struct fleet *fleet = NEW(struct fleet, .sim = sim_new(seed));
    log_set_level(LOG_NONE);
    const char *list = "m0";
    for (size_t i = 1; i < masters; i++) list = arena_format(&fleet->arena, "%s,m%zu", list, i);
    add_nodes(fleet, fleet->masters, MAX_MASTERS, 'm', list);
    add_nodes(fleet, fleet->tservers, MAX_TSERVERS, 't', list);
    for (size_t i = 0; i < masters; i++) fleet_boot(fleet, &fleet->masters[i], NULL);
    for (size_t i = 0; i < tservers; i++) fleet_boot(fleet, &fleet->tservers[i], NULL);

    const struct address *addresses;
    size_t count = parse_list(fleet, list, &addresses);
    fleet->env = sim_boot(sim_add_machine(fleet->sim, "client", 1));
    fleet->client = client_new(fleet->env, addresses, count, TIMEOUT_MS);
    sim_keep(fleet->env, fleet);
    assert_ok(schema_new(&(struct column){.name = "k", .type = TYPE_INT64}, 1, 1, &fleet->schema));
    if (masters) fleet_await_masters(fleet, list);
    return fleet;
}

void fleet_free(struct fleet *fleet) {
    env_timer_stop(fleet->env, &fleet->load);
    if (fleet->session) {
        session_close(fleet->session, fleet_on_done, fleet);
        assert_ok(fleet_await(fleet));
    }
    for (size_t i = 0; i < MAX_MASTERS; i++) assert_string_equal(fleet->masters[i].refusal, "");
    for (size_t i = 0; i < MAX_TSERVERS; i++) assert_string_equal(fleet->tservers[i].refusal, "");
    sim_free(fleet->sim);
    arena_release(&fleet->arena);
}

/* The client */

void fleet_on_done(void *arg, struct error *err) {
    struct fleet *fleet = arg;
    fleet->done = true;
    fleet->err = err;
}

struct error *fleet_await(struct fleet *fleet) {
    assert_true(sim_run_until(fleet->sim, &fleet->done, 3 * (uint64_t)TIMEOUT_MS));
    fleet->done = false;
    return fleet->err;
}

struct error *fleet_ask(struct fleet *fleet, const struct rpc_method *method, const void *request,
                        void *reply) {
    struct question question = {.method = method, .request = request};
    client_ask(fleet->client, &question, 1, &fleet->arena, fleet_on_done, fleet);
    assert_ok(fleet_await(fleet));
    if (reply) *(void **)reply = question.reply;
    return question.err;
}

static struct error *change_masters(struct fleet *fleet, const struct rpc_method *method,
                                    const char *name) {
    Puku__MasterRequest request = PUKU__MASTER_REQUEST__INIT;
    request.master = (char *)name;
    return fleet_ask(fleet, method, &request, NULL);
}

struct error *fleet_add_master(struct fleet *fleet, const char *address) {
    return change_masters(fleet, &RPC_ADD_MASTER, address);
}

struct error *fleet_remove_master(struct fleet *fleet, const char *name) {
    return change_masters(fleet, &RPC_REMOVE_MASTER, name);
}

void fleet_create(struct fleet *fleet, const char *name, int replicas) {
    struct key_columns key = {(uint32_t[]){0}, 1};
    struct client_table_definition definition = {
        name, .schema = fleet->schema, .replicas = replicas,
        .partitioning = {&(struct hash_dimension){key, 4, 0}, 1, .range = key}};
    client_create_table(fleet->client, &definition, (struct row_ops){0}, fleet_on_done, fleet);
    assert_ok(fleet_await(fleet));
}

static void on_written(void *arg, const struct write_outcome *outcome) {
    if (outcome->error) FAIL("a write failed: %s", outcome->error->text);
    ((struct fleet *)arg)->timestamp = outcome->timestamp;
}

void fleet_open(struct fleet *fleet, int replicas) {
    fleet_create(fleet, "t", replicas);
    client_table_open(fleet->client, "t", &fleet->table, fleet_on_done, fleet);
    assert_ok(fleet_await(fleet));
    fleet->session = session_open(fleet->table, on_written, fleet);
    fleet_write(fleet);
}

static void add_rows(struct fleet *fleet) {
    for (size_t i = 0; i < ROWS_PER_WRITE; i++, fleet->rows++) {
        struct cell key = cell_of(slice_of(&fleet->rows, sizeof fleet->rows));
        assert_int_equal(session_add(fleet->session, OP_INSERT, &key, 0), SESSION_ADDED);
    }
}

void fleet_write(struct fleet *fleet) {
    add_rows(fleet);
    session_flush(fleet->session, fleet_on_done, fleet);
    assert_ok(fleet_await(fleet));
}

static void keep_loading(void *arg) {
    struct fleet *fleet = arg;
    add_rows(fleet);
    env_timer_start(fleet->env, &fleet->load, 500, keep_loading, fleet);
}

void fleet_start_load(struct fleet *fleet) {
    keep_loading(fleet);
}

/* The masters */

static struct node *find_leader(struct fleet *fleet) {
    for (struct node *node = fleet->masters; node < fleet->masters + MAX_MASTERS; node++)
        if (sim_is_up(node->machine) && catalog_group_leads(&node->master->group)) return node;
    return NULL;
}

struct node *fleet_leader(struct fleet *fleet) {
    for (size_t waited_ms = 0; waited_ms < TIMEOUT_MS; waited_ms += STEP_MS) {
        struct node *leader = find_leader(fleet);
        if (leader) return leader;
        sim_run_for(fleet->sim, STEP_MS);
    }
    FAIL("no master leads");
}

static bool have_same_catalog(const struct master *a, const struct master *b) {
    struct buffer first CLEANUP(buffer_release) = {0}, second CLEANUP(buffer_release) = {0};
    catalog_encode(&a->group.catalog, &first);
    catalog_encode(&b->group.catalog, &second);
    return a->group.applied.index == b->group.applied.index &&
           slice_equal(buffer_slice(&first), buffer_slice(&second));
}

/* What is amiss with a member, or NULL. */
static const char *trouble_with(struct fleet *fleet, const struct master *leader,
                                const struct raft_member *member) {
    if (!member || !member->voter) return "one is no voter";
    struct node *node = fleet->masters;
    while (!address_equal(&node->address, &member->address)) node++;
    if (!sim_is_up(node->machine) || !node->master->group.raft ||
        node->master->group.joined != member->joined || !id_equal(node->server->id, member->server))
        return "one does not run";
    if (!have_same_catalog(leader, node->master)) return "one lags";
    for (struct node *each = fleet->tservers; each < fleet->tservers + MAX_TSERVERS; each++) {
        if (!sim_is_up(each->machine)) continue;
        const struct tserver_entry *heard = roster_find(&node->master->roster, each->server->id);
        if (!can_take_orders(heard, env_now_ms(node->master->env)) ||
            !address_equal(&heard->address, &each->address))
            return "a tablet server does not report to one";
        if (cluster_masters(each->server).index != leader->group.applied.members.index)
            return "a tablet server knows other masters";
    }
    return NULL;
}

void fleet_await_masters(struct fleet *fleet, const char *list) {
    const struct address *wanted;
    size_t count = parse_list(fleet, list, &wanted);
    const char *trouble = "";
    for (size_t waited_ms = 0; trouble && waited_ms < TIMEOUT_MS; waited_ms += STEP_MS) {
        sim_run_for(fleet->sim, STEP_MS);
        const struct master *leader = fleet_leader(fleet)->master;
        const struct raft_members *members = &leader->group.applied.members;
        trouble = members->count == count ? NULL : "their number differs";
        for (size_t i = 0; !trouble && i < count; i++)
            trouble = trouble_with(fleet, leader, members_at(members, &wanted[i]));
    }
    if (trouble) FAIL("the masters did not become %s: %s", list, trouble);
}
